/* Scores live audio: 16-bit samples on standard input, and each frame's best class on standard
 * output.
 *
 *   arecord -q -r 16000 -f S16_LE -t raw | live final.mdl --config=mfcc.conf --type=mfcc
 */
#include <nnetkit.h>
#include <stdio.h>
#include <stdlib.h>

enum { kPieceSamples = 1600 };

static void Check(nnetkit_status status) {
  if (status == NNETKIT_OK) return;
  fprintf(stderr, "live: %s\n", nnetkit_last_error());
  exit(1);
}

/* Takes the frames, and frees them. */
static void Score(nnetkit_stream *stream, nnetkit_matrix frames, int ends) {
  const nnetkit_piece piece = {stream, {frames.data, frames.rows, frames.cols, frames.cols}, ends};
  nnetkit_matrix scores;
  Check(nnetkit_streams_accept(1, &piece, &scores));
  for (int32_t r = 0; r < scores.rows; ++r) {
    const float *row = scores.data + (size_t)r * scores.cols;
    int32_t best = 0;
    for (int32_t c = 1; c < scores.cols; ++c) best = row[c] > row[best] ? c : best;
    printf("%d\n", (int)best);
  }
  fflush(stdout);
  nnetkit_matrix_free(&scores);
  nnetkit_matrix_free(&frames);
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fputs("usage: live MODEL [FEATURE-FLAG...] <samples\n", stderr);
    return 1;
  }
  const char *const model_flags[] = {"--num-threads=1", NULL};
  nnetkit_model *model;
  nnetkit_stream *stream;
  nnetkit_feature_stream *features;
  Check(nnetkit_model_read(argv[1], model_flags, &model));
  Check(nnetkit_stream_new(model, NULL, 0, &stream));
  Check(nnetkit_feature_stream_new((const char *const *)argv + 2, &features));

  int16_t integers[kPieceSamples];
  float samples[kPieceSamples];
  nnetkit_matrix frames;
  for (size_t count; (count = fread(integers, sizeof *integers, kPieceSamples, stdin)) > 0;) {
    for (size_t i = 0; i < count; ++i) samples[i] = integers[i];
    Check(nnetkit_feature_stream_accept(features, samples, count, &frames));
    Score(stream, frames, 0);
  }
  Check(nnetkit_feature_stream_finish(features, &frames));
  Score(stream, frames, 1);

  nnetkit_feature_stream_free(features);
  nnetkit_stream_free(stream);
  nnetkit_model_free(model);
  return 0;
}

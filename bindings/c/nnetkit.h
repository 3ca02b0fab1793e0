/* The C interface of nnetkit, in C99. Link with -lnnetkit, or use `pkg-config nnetkit-c`.
 *
 * - A function that can fail returns a status, and then nnetkit_last_error() says why. Its results
 *   are set only on success.
 * - `flags` is NULL, or a list that ends in NULL, of the tools' flags: "--precision=int8".
 * - Each handle, and each nnetkit_matrix, has a _free function, which takes NULL too.
 * - Any number of threads may share a model. Every other handle is for one thread at a time.
 */
#ifndef NNETKIT_H
#define NNETKIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { NNETKIT_OK = 0, NNETKIT_ERROR = 1, NNETKIT_OUT_OF_MEMORY = 2 } nnetkit_status;

/* The message of the calling thread's latest failure. It lasts until its next one. */
const char *nnetkit_last_error(void);
const char *nnetkit_version(void);

/* From now on, the calling thread's long calls ask `check` ten times a second, and when a signal
 * breaks into a read or write. If it returns nonzero, the call fails. NULL ends the asking. */
void nnetkit_set_interrupt_check(int (*check)(void));

/* The caller's rows, which are read only during the call. Row r is at data + r * stride. */
typedef struct {
  const float *data;
  int32_t rows, cols;
  int64_t stride;
} nnetkit_view;

/* A result. Its rows have no gaps between them. */
typedef struct {
  float *data;
  int32_t rows, cols;
  void *owner;
} nnetkit_matrix;

void nnetkit_matrix_free(nnetkit_matrix *matrix);

/* ---- Models: the flags are nnet-compute's ---- */

typedef struct nnetkit_model nnetkit_model;

typedef struct {
  int32_t input_dim, ivector_dim, output_dim; /* ivector_dim is 0 if it takes none. */
  int32_t left_context, right_context;
} nnetkit_shape;

nnetkit_status nnetkit_model_read(const char *rxfilename, const char *const *flags,
                                  nnetkit_model **model);
/* From the contents of a file, not gzipped, which need not outlive the call. */
nnetkit_status nnetkit_model_from_bytes(const void *bytes, size_t size, const char *const *flags,
                                        nnetkit_model **model);
void nnetkit_model_free(nnetkit_model *model);
nnetkit_status nnetkit_model_shape(const nnetkit_model *model, nnetkit_shape *shape);

/* Computes `count` utterances as one batch, into `count` outputs. `ivectors` is NULL, or has a view
 * for each. */
nnetkit_status nnetkit_model_compute(const nnetkit_model *model, size_t count,
                                     const nnetkit_view *features, const nnetkit_view *ivectors,
                                     nnetkit_matrix *outputs);

/* An x-vector for each utterance, as a row. The flags are --chunk-size, --min-chunk-size and
 * --pad-input. */
nnetkit_status nnetkit_model_embed(const nnetkit_model *model, size_t count,
                                   const nnetkit_view *features, const char *const *flags,
                                   nnetkit_matrix *xvectors);

/* ---- Streams: one utterance each, computed as its frames arrive ---- */

typedef struct nnetkit_stream nnetkit_stream;

/* The stream keeps its model alive. `ivector` may be NULL, with a `dim` of 0. */
nnetkit_status nnetkit_stream_new(const nnetkit_model *model, const float *ivector, size_t dim,
                                  nnetkit_stream **stream);
void nnetkit_stream_free(nnetkit_stream *stream);
/* For the frames that are computed from now on. */
nnetkit_status nnetkit_stream_set_ivector(nnetkit_stream *stream, const float *ivector, size_t dim);

typedef struct {
  nnetkit_stream *stream;
  nnetkit_view frames; /* Any number, or none. */
  int ends;            /* Nonzero if the utterance ends with them. */
} nnetkit_piece;

/* Advances `count` streams of one model as one minibatch. Each gets, in `outputs`, the rows whose
 * context is now complete. If a piece is refused, the error names it, and no stream has changed. */
nnetkit_status nnetkit_streams_accept(size_t count, const nnetkit_piece *pieces,
                                      nnetkit_matrix *outputs);

/* ---- Features: the flags are nnet-make-feats's, and samples run from -32768 to 32767 ----
 * With --audio-rate, they are resampled from that rate. */

nnetkit_status nnetkit_features(const float *samples, size_t count, const char *const *flags,
                                nnetkit_matrix *features);

typedef struct nnetkit_feature_stream nnetkit_feature_stream;

nnetkit_status nnetkit_feature_stream_new(const char *const *flags,
                                          nnetkit_feature_stream **stream);
void nnetkit_feature_stream_free(nnetkit_feature_stream *stream);
nnetkit_status nnetkit_feature_stream_accept(nnetkit_feature_stream *stream, const float *samples,
                                             size_t count, nnetkit_matrix *features);
nnetkit_status nnetkit_feature_stream_finish(nnetkit_feature_stream *stream,
                                             nnetkit_matrix *features);

/* ---- Speech: from audio to words, with a model's folder ---- */

/* Takes a block of one channel's samples. If it returns nonzero, the reading fails. */
typedef int (*nnetkit_audio_user)(void *context, float rate, const float *samples, size_t count);

/* These pass an audio file to `use` in blocks, of which there is at least one. The flags are
 * --channel and --raw-rate. */
nnetkit_status nnetkit_audio_read(const char *rxfilename, const char *const *flags,
                                  nnetkit_audio_user use, void *context);
nnetkit_status nnetkit_audio_from_bytes(const void *bytes, size_t size, const char *const *flags,
                                        nnetkit_audio_user use, void *context);

typedef struct nnetkit_speech_model nnetkit_speech_model;

/* The flags are those of nnet-recognize that concern the model, such as --beam and --extra-words.
 */
nnetkit_status nnetkit_speech_model_read(const char *folder, const char *const *flags,
                                         nnetkit_speech_model **model);
void nnetkit_speech_model_free(nnetkit_speech_model *model);
nnetkit_status nnetkit_speech_model_rate(const nnetkit_speech_model *model, float *rate);
/* Two results: the features that the network takes, and an i-vector for each period. */
nnetkit_status nnetkit_speech_model_input(const nnetkit_speech_model *model, const float *samples,
                                          size_t count, float rate, int32_t ivector_period,
                                          nnetkit_matrix *results);

typedef struct nnetkit_recognizer nnetkit_recognizer;

/* `phrases` is NULL, or a grammar that ends in NULL. The flags are --strict-grammar and
 * --alternatives. A recogniser keeps its model alive, as does an aligner. */
nnetkit_status nnetkit_recognizer_new(const nnetkit_speech_model *model, float rate,
                                      const char *const *phrases, const char *const *flags,
                                      nnetkit_recognizer **recognizer);
void nnetkit_recognizer_free(nnetkit_recognizer *recognizer);
/* These give the utterances that have ended, the one so far, and those that remain. `json` is as
 * nnet-recognize prints it, and lasts until the next call. */
nnetkit_status nnetkit_recognizer_accept(nnetkit_recognizer *recognizer, const float *samples,
                                         size_t count, const char **json);
nnetkit_status nnetkit_recognizer_partial(nnetkit_recognizer *recognizer, const char **json);
nnetkit_status nnetkit_recognizer_finish(nnetkit_recognizer *recognizer, const char **json);

typedef struct nnetkit_aligner nnetkit_aligner;

nnetkit_status nnetkit_aligner_new(const nnetkit_speech_model *model, const char *transcript,
                                   float rate, nnetkit_aligner **aligner);
void nnetkit_aligner_free(nnetkit_aligner *aligner);
nnetkit_status nnetkit_aligner_accept(nnetkit_aligner *aligner, const float *samples, size_t count);
/* `json` is as nnet-align --phones prints it, and lasts as long as the aligner. */
nnetkit_status nnetkit_aligner_finish(nnetkit_aligner *aligner, const char **json);

/* Errors are counted in characters, on the sentences that were held out of training. */
typedef struct {
  int32_t sentences, characters, errors_before, errors_after;
} nnetkit_fine_tuning;

/* Does what nnet-fine-tune does, and takes its flags. It fails, and writes nothing, if the errors
 * would rise. */
nnetkit_status nnetkit_fine_tune(const char *folder, const char *data, const char *new_folder,
                                 const char *const *flags, nnetkit_fine_tuning *result);

/* ---- Tables of matrices or vectors. A vector is one row ---- */

typedef struct nnetkit_reader nnetkit_reader;

/* The one flag is --shard. */
nnetkit_status nnetkit_reader_new(const char *rspecifier, const char *const *flags,
                                  nnetkit_reader **reader);
void nnetkit_reader_free(nnetkit_reader *reader);
/* `key` lasts until the next call. At the end it is NULL, and there is no value. */
nnetkit_status nnetkit_reader_next(nnetkit_reader *reader, const char **key, nnetkit_matrix *value,
                                   int *is_vector);

typedef struct nnetkit_writer nnetkit_writer;

/* The flags are --compress and --compression-method. */
nnetkit_status nnetkit_writer_new(const char *wspecifier, const char *const *flags,
                                  nnetkit_writer **writer);
void nnetkit_writer_free(nnetkit_writer *writer);
nnetkit_status nnetkit_writer_write(nnetkit_writer *writer, const char *key,
                                    const nnetkit_view *value, int is_vector);
/* Must come before _free: a full disk may show only now. */
nnetkit_status nnetkit_writer_close(nnetkit_writer *writer);

/* ---- Networks, for their trainable values ---- */

typedef struct nnetkit_nnet nnetkit_nnet;

nnetkit_status nnetkit_nnet_read(const char *rxfilename, nnetkit_nnet **nnet);
void nnetkit_nnet_free(nnetkit_nnet *nnet);
/* A .mdl stays a .mdl. */
nnetkit_status nnetkit_nnet_write(const nnetkit_nnet *nnet, const char *wxfilename, int binary);
/* Parameters count from 0. Past the last, `name` is NULL and there is no value. `name` lasts as
 * long as `nnet`. */
nnetkit_status nnetkit_nnet_get_parameter(const nnetkit_nnet *nnet, size_t index, const char **name,
                                          nnetkit_matrix *value, int *is_vector);
nnetkit_status nnetkit_nnet_set_parameter(nnetkit_nnet *nnet, const char *name,
                                          const nnetkit_view *value);
/* Two rows, for a component such as BatchNorm, which outside training is x * scale + offset. */
nnetkit_status nnetkit_nnet_scale_and_offset(const nnetkit_nnet *nnet, const char *component,
                                             nnetkit_matrix *rows);

#ifdef __cplusplus
}
#endif

#endif

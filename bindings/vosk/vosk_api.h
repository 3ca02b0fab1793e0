/* Vosk's C interface, as nnetkit's libvosk.so gives it. A program that was built with Vosk's own
 * header needs no new build. docs/vosk.md says what differs.
 *
 * A function that makes a handle returns NULL on failure, and the cause goes to standard error.
 * Threads may share a model, which its recognisers keep alive. A recogniser is for one thread at a
 * time, and owns each text that it returns, until its next result.
 */
#ifndef VOSK_API_H
#define VOSK_API_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct VoskModel VoskModel;
typedef struct VoskSpkModel VoskSpkModel;
typedef struct VoskRecognizer VoskRecognizer;

VoskModel *vosk_model_new(const char *folder);
void vosk_model_free(VoskModel *model);
/* The word's id, or -1. */
int vosk_model_find_word(VoskModel *model, const char *word);

VoskSpkModel *vosk_spk_model_new(const char *folder);
void vosk_spk_model_free(VoskSpkModel *model);

VoskRecognizer *vosk_recognizer_new(VoskModel *model, float sample_rate);
VoskRecognizer *vosk_recognizer_new_spk(VoskModel *model, float sample_rate,
                                        VoskSpkModel *speakers);
/* A grammar is a JSON array of phrases. "[]" stands for the model's own language model. */
VoskRecognizer *vosk_recognizer_new_grm(VoskModel *model, float sample_rate, const char *grammar);
void vosk_recognizer_free(VoskRecognizer *recognizer);

void vosk_recognizer_set_spk_model(VoskRecognizer *recognizer, VoskSpkModel *speakers);
void vosk_recognizer_set_grm(VoskRecognizer *recognizer, const char *grammar);
void vosk_recognizer_set_max_alternatives(VoskRecognizer *recognizer, int count);
void vosk_recognizer_set_words(VoskRecognizer *recognizer, int enabled);
void vosk_recognizer_set_partial_words(VoskRecognizer *recognizer, int enabled);
void vosk_recognizer_set_nlsml(VoskRecognizer *recognizer, int enabled);

/* These wait 1, 0.75, 1.5 and 4 times as long as the model's rules say, after speech. */
typedef enum VoskEpMode {
  VOSK_EP_ANSWER_DEFAULT = 0,
  VOSK_EP_ANSWER_SHORT = 1,
  VOSK_EP_ANSWER_LONG = 2,
  VOSK_EP_ANSWER_VERY_LONG = 3
} VoskEndpointerMode;

void vosk_recognizer_set_endpointer_mode(VoskRecognizer *recognizer, VoskEndpointerMode mode);
/* In seconds: the longest silence before speech, the shortest after it, and the longest utterance.
 */
void vosk_recognizer_set_endpointer_delays(VoskRecognizer *recognizer, float before, float after,
                                           float longest);

/* These take one channel, in the range of 16-bit integers, and return 1 if an utterance has ended,
 * 0 if none has, or -1 on failure. */
int vosk_recognizer_accept_waveform(VoskRecognizer *recognizer, const char *data, int num_bytes);
int vosk_recognizer_accept_waveform_s(VoskRecognizer *recognizer, const short *data, int count);
int vosk_recognizer_accept_waveform_f(VoskRecognizer *recognizer, const float *data, int count);

const char *vosk_recognizer_result(VoskRecognizer *recognizer);
const char *vosk_recognizer_partial_result(VoskRecognizer *recognizer);
const char *vosk_recognizer_final_result(VoskRecognizer *recognizer);
void vosk_recognizer_reset(VoskRecognizer *recognizer);

/* Below -1 warnings are hidden, and below -2 errors too. */
void vosk_set_log_level(int level);

/* These two do nothing. */
void vosk_gpu_init(void);
void vosk_gpu_thread_init(void);

/* Vosk's batches, which need its CUDA build, and its text processor. None of these can be made. */
typedef struct VoskBatchModel VoskBatchModel;
typedef struct VoskBatchRecognizer VoskBatchRecognizer;
typedef struct VoskTextProcessor VoskTextProcessor;

VoskBatchModel *vosk_batch_model_new(const char *folder);
void vosk_batch_model_free(VoskBatchModel *model);
void vosk_batch_model_wait(VoskBatchModel *model);
VoskBatchRecognizer *vosk_batch_recognizer_new(VoskBatchModel *model, float sample_rate);
void vosk_batch_recognizer_free(VoskBatchRecognizer *recognizer);
void vosk_batch_recognizer_accept_waveform(VoskBatchRecognizer *recognizer, const char *data,
                                           int num_bytes);
void vosk_batch_recognizer_set_nlsml(VoskBatchRecognizer *recognizer, int enabled);
void vosk_batch_recognizer_finish_stream(VoskBatchRecognizer *recognizer);
const char *vosk_batch_recognizer_front_result(VoskBatchRecognizer *recognizer);
void vosk_batch_recognizer_pop(VoskBatchRecognizer *recognizer);
int vosk_batch_recognizer_get_pending_chunks(VoskBatchRecognizer *recognizer);
VoskTextProcessor *vosk_text_processor_new(const char *tagger, const char *verbalizer);
void vosk_text_processor_free(VoskTextProcessor *processor);
char *vosk_text_processor_itn(VoskTextProcessor *processor, const char *text);

#ifdef __cplusplus
}
#endif

#endif

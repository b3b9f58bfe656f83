/* Runs a model that splits text at commas and then changes it to upper case. */
#include "words.h"
#include "support.h"

enum { STRING = 8 };

static olc_tensor output;
static olc_buffer workspace;

static int32_t run(const char *first, const char *second) {
  const char *texts[2];
  olc_tensor input = {{NULL, sizeof texts, 0}, STRING, 1, {2}};
  texts[0] = first, texts[1] = second, input.buffer.data = texts;
  return run_growing(words_run, &input, &output, 1, &workspace, NULL);
}

static int is_word(int position, const char *word) {
  return strcmp(((const char **)output.buffer.data)[position], word) == 0;
}

int main(void) {
  static const char *const malformed[] = {
      "\x80", "a\xbf", "\xc3", "\xc3!", "\xc3\xa9\xa9", "\xc0\xaf", "\xe0\x9f\xbf", "\xe2\x82",
      "\xed\xa0\x80", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80", "\xff"};

  CHECK(run(NULL, "caf\xc3\xa9,\xf4\x8f\xbf\xbf") == OLC_OK && output.shape[0] == 4);
  CHECK(is_word(0, "") && is_word(1, "") && is_word(2, "CAF\xc3\x89") && is_word(3, "\xf4\x8f\xbf\xbf"));

  for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
    CHECK(strstr(words_message(run(malformed[i], "a")), "not UTF-8"));
    CHECK(strstr(words_message(run("a", malformed[i])), "not UTF-8"));
  }
  free(output.buffer.data), free(workspace.data);
  return 0;
}

// Runs ICU4C's word iterator over a UTF-8 file on every core, and counts nothing but its words.
// Prints their number, and the seconds that it took after the file was read.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unicode/ubrk.h>
#include <unicode/ustring.h>
#include <unistd.h>

// ICU is faster on UTF-16 that stays in the cache than on a UTF-8 UText.
constexpr size_t CHUNK_BYTES = 64 << 10;

typedef struct {
  const char *start, *end;
  long word_count;
  pthread_t thread;
} Partition;

static const char *find_line_end(const char *cursor, const char *end) {
  const char *newline = cursor < end ? memchr(cursor, '\n', end - cursor) : nullptr;
  return newline ? newline + 1 : end;
}

static void *count_partition(void *argument) {
  Partition *partition = argument;
  UErrorCode status = U_ZERO_ERROR;
  UBreakIterator *iterator = ubrk_open(UBRK_WORD, "zh", nullptr, 0, &status);
  long word_count = 0;
  for (const char *cursor = partition->start, *end; cursor < partition->end; cursor = end) {
    end = find_line_end(cursor + CHUNK_BYTES, partition->end);
    int32_t length;
    UChar *text = malloc((end - cursor + 1) * sizeof(UChar));
    u_strFromUTF8(text, end - cursor + 1, &length, cursor, end - cursor, &status);
    ubrk_setText(iterator, text, length, &status);
    if (U_FAILURE(status)) exit(1);
    while (ubrk_next(iterator) != UBRK_DONE) {
      word_count += ubrk_getRuleStatus(iterator) != UBRK_WORD_NONE;
    }
    free(text);
  }
  partition->word_count = word_count;
  return nullptr;
}

static double read_clock() {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : nullptr;
  if (!file || fseek(file, 0, SEEK_END)) return 1;
  size_t size = ftell(file);
  char *text = malloc(size);
  rewind(file);
  if (fread(text, 1, size, file) != size) return 1;

  double start_time = read_clock();
  long threads = sysconf(_SC_NPROCESSORS_ONLN), word_count = 0;
  Partition *partitions = calloc(threads, sizeof(Partition));
  for (long n = 0; n < threads; n++) {
    partitions[n].start = n ? partitions[n - 1].end : text;
    partitions[n].end = find_line_end(text + size * (n + 1) / threads, text + size);
    pthread_create(&partitions[n].thread, nullptr, count_partition, &partitions[n]);
  }
  for (long n = 0; n < threads; n++) {
    pthread_join(partitions[n].thread, nullptr);
    word_count += partitions[n].word_count;
  }
  printf("%ld %f\n", word_count, read_clock() - start_time);
}

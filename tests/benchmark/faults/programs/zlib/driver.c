/* Usage: driver INPUT. Its first line has the level, window bits, memory level, strategy, size of a
   piece, flush mode, size of the dictionary, and later level. Compresses the rest in pieces, prints
   the stream, and prints what inflating it gives. */
#include <stdio.h>

#include "zlib.h"

static unsigned char text[1 << 16], packed[1 << 17], unpacked[1 << 16];
static int level, window, memory, strategy, piece, flush, dictionary, later_level;

static unsigned smaller(unsigned a, unsigned b) { return a < b ? a : b; }

static unsigned pack(unsigned size) {
  z_stream stream = {.next_in = text, .next_out = packed, .avail_out = sizeof packed};
  if (deflateInit2(&stream, level, Z_DEFLATED, window, memory, strategy) != Z_OK) return 0;
  if (dictionary) deflateSetDictionary(&stream, text, dictionary);
  for (unsigned done = 0; done < size; done += piece) {
    if (done == piece && later_level >= 0) deflateParams(&stream, later_level, strategy);
    stream.avail_in = smaller(piece, size - done);
    deflate(&stream, flush);
  }
  printf("deflate %d\n", deflate(&stream, Z_FINISH));
  deflateEnd(&stream);
  return stream.total_out;
}

static unsigned unpack(unsigned size) {
  z_stream stream = {.next_in = packed, .next_out = unpacked};
  int status = inflateInit2(&stream, window);
  if (dictionary && window < 0) inflateSetDictionary(&stream, text, dictionary);
  while (status == Z_OK) {
    stream.avail_in = smaller(piece, size - stream.total_in);
    stream.avail_out = smaller(2 * piece, sizeof unpacked - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_NEED_DICT) status = inflateSetDictionary(&stream, text, dictionary);
  }
  printf("\ninflate %d %s\n", status, stream.msg ? stream.msg : "");
  inflateEnd(&stream);
  return stream.total_out;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file || fscanf(file, "%d %d %d %d %d %d %d %d ", &level, &window, &memory, &strategy, &piece,
                      &flush, &dictionary, &later_level) != 8)
    return 2;
  if (window > 15) dictionary = 0; /* The gzip format has none. */
  unsigned size = pack(fread(text, 1, sizeof text, file));
  for (unsigned i = 0; i < size; i++) printf("%02x%s", packed[i], i % 32 == 31 ? "\n" : "");
  fwrite(unpacked, 1, unpack(size), stdout);
  return 0;
}

/* Usage: driver INPUT. Its first line has the block size, the work factor, whether to decompress in
   little memory, the size of a piece, whether to flush after the first, and the damage to do (1 cuts
   the stream, 2 flips a bit). Compresses the rest, prints the stream, and prints what it unpacks to. */
#include <stdio.h>

#include "bzlib.h"

static char text[1 << 16], packed[1 << 17], unpacked[1 << 16];
static int block_size, work_factor, small, piece, flush, damage;

static unsigned smaller(unsigned a, unsigned b) { return a < b ? a : b; }

static unsigned pack(unsigned size) {
  bz_stream stream = {.next_in = text, .next_out = packed, .avail_out = sizeof packed};
  int status = BZ2_bzCompressInit(&stream, block_size, 0, work_factor);
  for (unsigned done = 0; status >= 0 && done < size; done += piece) {
    stream.avail_in = smaller(piece, size - done);
    status = BZ2_bzCompress(&stream, flush && !done ? BZ_FLUSH : BZ_RUN);
  }
  while (status >= 0 && status != BZ_STREAM_END) {
    stream.avail_out = smaller(piece, sizeof packed - stream.total_out_lo32);
    status = BZ2_bzCompress(&stream, BZ_FINISH);
  }
  printf("compress %d\n", status);
  BZ2_bzCompressEnd(&stream);
  return stream.total_out_lo32;
}

static unsigned unpack(unsigned size) {
  bz_stream stream = {.next_in = packed, .next_out = unpacked};
  int status = BZ2_bzDecompressInit(&stream, 0, small);
  for (int moved = 1; status == BZ_OK && moved;) {
    unsigned before = stream.total_in_lo32 + stream.total_out_lo32;
    stream.avail_in = smaller(piece, size - stream.total_in_lo32);
    stream.avail_out = smaller(piece, sizeof unpacked - stream.total_out_lo32);
    status = BZ2_bzDecompress(&stream);
    moved = stream.total_in_lo32 + stream.total_out_lo32 != before;
  }
  printf("\ndecompress %d\n", status);
  BZ2_bzDecompressEnd(&stream);
  return stream.total_out_lo32;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file || fscanf(file, "%d %d %d %d %d %d ", &block_size, &work_factor, &small, &piece, &flush,
                      &damage) != 6)
    return 2;
  unsigned size = pack(fread(text, 1, sizeof text, file));
  for (unsigned i = 0; i < size; i++)
    printf("%02x%s", (unsigned char)packed[i], i % 32 == 31 ? "\n" : "");
  if (damage == 1) size -= size / 8;
  if (damage == 2) packed[size / 2] ^= 4;
  fwrite(unpacked, 1, unpack(size), stdout);
  return 0;
}

// Usage: driver INPUT [EXPECTED]. INPUT describes a terrain, and then names steps, each with a
// number. Prints the results of the steps or, given EXPECTED, asserts that they are those.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <vector>

#include "meshoptimizer.h"

struct Vertex {
  float position[3], shade;
};
using Indices = std::vector<unsigned>;

static FILE *expectations;
static std::vector<Vertex> vertices;
static Indices indices;

static void result(long actual) {
  if (!expectations) {
    printf("%ld\n", actual);
    return;
  }
  long expected;
  int found = fscanf(expectations, "%ld", &expected);
  assert(found == 1);
  assert(actual == expected);
}

template <typename T> static void results(const T *values, size_t count) {
  result(count);
  for (size_t i = 0; i < count; i++) result(values[i]);
}

// Columns from `seam` on have vertices of their own, and one cell in `holes` is left out.
static void make_terrain(unsigned width, unsigned depth, unsigned roughness, unsigned seam,
                         unsigned holes, unsigned seed) {
  auto random = [&] { return (seed = seed * 1103515245 + 12345) >> 16; };
  for (unsigned z = 0; z <= depth; z++)
    for (unsigned x = 0; x <= width; x++)
      vertices.push_back({{float(x), random() % 100 * roughness / 400.f, float(z)}, x / 8.f});
  unsigned count = vertices.size();
  for (unsigned i = 0; seam < width && i < count; i++) {
    vertices.push_back(vertices[i]);
    vertices.back().shade += 1;
  }
  for (unsigned z = 0; z < depth; z++)
    for (unsigned x = 0; x < width; x++) {
      if (holes && random() % holes == 0) continue;
      unsigned a = z * (width + 1) + x + (x >= seam ? count : 0), b = a + width + 1;
      for (unsigned corner : {a, b, a + 1, a + 1, b, b + 1}) indices.push_back(corner);
    }
}

static void make_meshlets(bool scan, size_t most) {
  size_t bound = meshopt_buildMeshletsBound(indices.size(), most, most), stride = sizeof(Vertex);
  std::vector<meshopt_Meshlet> meshlets(bound);
  Indices used(bound * most);
  std::vector<unsigned char> corners(bound * most * 3);
  const float *positions = vertices[0].position;
  meshlets.resize(scan ? meshopt_buildMeshletsScan(&meshlets[0], &used[0], &corners[0], &indices[0],
                                                   indices.size(), vertices.size(), most, most)
                       : meshopt_buildMeshlets(&meshlets[0], &used[0], &corners[0], &indices[0],
                                               indices.size(), positions, vertices.size(), stride,
                                               most, most, 0.5f));
  result(meshlets.size());
  for (const meshopt_Meshlet &meshlet : meshlets) {
    unsigned *own = &used[meshlet.vertex_offset];
    unsigned char *triangles = &corners[meshlet.triangle_offset];
    if (scan) meshopt_optimizeMeshlet(own, triangles, meshlet.triangle_count, meshlet.vertex_count);
    results(own, meshlet.vertex_count);
    results(triangles, meshlet.triangle_count * 3);
    meshopt_Bounds bounds = meshopt_computeMeshletBounds(own, triangles, meshlet.triangle_count,
                                                         positions, vertices.size(), stride);
    result(bounds.radius * 1000);
    result(bounds.cone_cutoff_s8);
    results(bounds.cone_axis_s8, 3);
  }
}

static void run_step(const char *step, int number) {
  auto is = [&](const char *name) { return !strcmp(step, name); };
  const unsigned *in = indices.data();
  const float *positions = vertices[0].position;
  size_t count = indices.size(), points = vertices.size(), stride = sizeof(Vertex), size = count;
  size_t target = count * number / 300 * 3;
  Indices buffer(count * 4 + points);
  unsigned *out = buffer.data();
  std::vector<unsigned char> bytes(meshopt_encodeIndexBufferBound(count, points) +
                                   meshopt_encodeIndexSequenceBound(count, points));
  float error = 0, weight = 0.5f;
  bool replaces_mesh = true;
  if (is("cache")) {
    meshopt_optimizeVertexCache(out, in, count, points);
  } else if (is("fifo")) {
    meshopt_optimizeVertexCacheFifo(out, in, count, points, number);
  } else if (is("overdraw")) {
    meshopt_optimizeOverdraw(out, in, count, positions, points, stride, number / 100.f);
  } else if (is("sort")) {
    meshopt_spatialSortTriangles(out, in, count, positions, points, stride);
  } else if (is("shadow")) {
    meshopt_generateShadowIndexBuffer(out, in, count, positions, points, 12, stride);
  } else if (is("simplify") || is("simplify-locked")) {
    size = meshopt_simplify(out, in, count, positions, points, stride, target, 0.2f,
                            is("simplify") ? 0 : meshopt_SimplifyLockBorder, &error);
  } else if (is("simplify-shaded")) {
    size = meshopt_simplifyWithAttributes(out, in, count, positions, points, stride,
                                          &vertices[0].shade, stride, &weight, 1, nullptr, target,
                                          0.2f, 0, &error);
  } else if (is("sloppy")) {
    size = meshopt_simplifySloppy(out, in, count, positions, points, stride, target, 1, &error);
  } else if (is("encode")) {
    meshopt_encodeIndexVersion(number);
    size_t length = meshopt_encodeIndexBuffer(&bytes[0], bytes.size(), in, count);
    results(&bytes[0], length);
    result(meshopt_decodeIndexBuffer(out, count, 4, &bytes[0], length));
  } else if (is("sequence")) {
    size_t length = meshopt_encodeIndexSequence(&bytes[0], bytes.size(), in, count);
    results(&bytes[0], length);
    result(meshopt_decodeIndexSequence(out, count, 4, &bytes[0], length));
  } else if (is("strip")) {
    Indices strip(meshopt_stripifyBound(count));
    size_t length = meshopt_stripify(&strip[0], in, count, points, -number);
    results(&strip[0], length);
    size = meshopt_unstripify(out, &strip[0], length, -number);
  } else {
    replaces_mesh = false;
    if (is("points")) {
      size = meshopt_simplifyPoints(out, positions, points, stride, nullptr, 0, 0, points * number / 100);
    } else if (is("remap")) {
      result(meshopt_generateVertexRemap(out, in, count, positions, size = points, stride));
    } else if (is("fetch")) {
      result(meshopt_optimizeVertexFetchRemap(out, in, count, size = points));
    } else if (is("adjacency")) {
      meshopt_generateAdjacencyIndexBuffer(out, in, count, positions, points, stride);
      size = count * 2;
    } else if (is("analyze")) {
      result(meshopt_analyzeVertexCache(in, count, points, number, 16, 8).vertices_transformed);
      return;
    } else {
      return make_meshlets(is("meshlets-scan"), number);
    }
  }
  results(out, size);
  result(error * 10000);
  if (replaces_mesh && size) indices.assign(out, out + size);
}

int main(int argc, char **argv) {
  FILE *input = argc >= 2 ? fopen(argv[1], "r") : nullptr;
  unsigned width, depth, roughness, seam, holes, seed;
  if (!input || fscanf(input, "%u %u %u %u %u %u", &width, &depth, &roughness, &seam, &holes, &seed) != 6)
    return 2;
  if (argc == 3 && !(expectations = fopen(argv[2], "r"))) return 2;
  make_terrain(width, depth, roughness, seam, holes, seed);
  char step[32];
  for (int number; fscanf(input, "%31s %d", step, &number) == 2;) run_step(step, number);
  return 0;
}

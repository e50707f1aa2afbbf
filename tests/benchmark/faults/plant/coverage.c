/* Preloaded, this notes which addresses of a program run. The file $COVERAGE holds them, sorted, as
   pairs of 64-bit words: an address, and a flag that is set when a breakpoint there is hit. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct site {
  uint64_t address;
  uint8_t ran, original_byte;
};

static struct site *sites;
static size_t count;
static uint8_t *base;

static int compare(const void *address, const void *site) {
  uint64_t a = *(const uint64_t *)address, b = ((const struct site *)site)->address;
  return (a > b) - (a < b);
}

static void on_breakpoint(int signal, siginfo_t *info, void *context) {
  greg_t *rip = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  uint64_t address = --*rip - (uint64_t)base;
  struct site *site = bsearch(&address, sites, count, sizeof *sites, compare);
  if (!site) abort();
  site->ran = 1;
  base[address] = site->original_byte;
}

static int find_program(struct dl_phdr_info *info, size_t size, void *unused) {
  base = (uint8_t *)info->dlpi_addr;
  return 1;
}

__attribute__((constructor)) static void set_breakpoints(void) {
  /* The launcher that sets the limits gets the preload too. */
  if (strcmp(program_invocation_short_name, "prog")) return;
  int file = open(getenv("COVERAGE"), O_RDWR);
  count = lseek(file, 0, SEEK_END) / sizeof *sites;
  sites = mmap(NULL, count * sizeof *sites, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (sites == MAP_FAILED) abort();
  close(file);
  dl_iterate_phdr(find_program, NULL);
  uint64_t start = sites[0].address & ~4095ul, length = sites[count - 1].address + 1 - start;
  if (mprotect(base + start, length, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
  for (struct site *site = sites; site < sites + count; site++) {
    site->original_byte = base[site->address];
    base[site->address] = 0xcc;
  }
  struct sigaction action = {.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO};
  sigaction(SIGTRAP, &action, NULL);
}

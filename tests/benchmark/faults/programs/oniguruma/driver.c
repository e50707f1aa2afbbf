/* Usage: driver INPUT. Each line of INPUT has a syntax, an option, a pattern and a text, with `;`
   between them. Prints the groups of every match. The options are to ignore case (i), to let `.`
   match a line break (m), to find the longest match (l), and to search backwards (b). */
#include <stdio.h>
#include <string.h>

#include "oniguruma.h"

static void unescape_line_breaks(char *text) {
  for (char *at; (at = strstr(text, "\\n"));) {
    *at = '\n';
    memmove(at + 1, at + 2, strlen(at + 1));
  }
}

static void print_matches(regex_t *regex, const UChar *text, int backwards) {
  const UChar *end = text + strlen((const char *)text), *from = backwards ? end : text;
  OnigRegion *region = onig_region_new();
  while (onig_search(regex, text, end, from, backwards ? text : end, region, ONIG_OPTION_NONE) >= 0) {
    for (int group = 0; group < region->num_regs; group++)
      printf("%d-%d ", region->beg[group], region->end[group]);
    puts("");
    from = text + region->end[0];
    if (backwards || from >= end) break;
    if (region->beg[0] == region->end[0]) from += ONIGENC_MBC_ENC_LEN(ONIG_ENCODING_UTF8, from);
  }
  onig_region_free(region, 1);
}

int main(int argc, char **argv) {
  char syntax[8], option, pattern[4096], text[4096];
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file) return 2;
  OnigEncoding encoding = ONIG_ENCODING_UTF8;
  onig_initialize(&encoding, 1);
  while (fscanf(file, " %7[^;];%c;%4095[^;];%4095[^\n]", syntax, &option, pattern, text) == 4) {
    regex_t *regex;
    OnigErrorInfo error;
    OnigOptionType options = option == 'i'   ? ONIG_OPTION_IGNORECASE
                             : option == 'm' ? ONIG_OPTION_MULTILINE
                             : option == 'l' ? ONIG_OPTION_FIND_LONGEST
                                             : ONIG_OPTION_NONE;
    OnigSyntaxType *rules = !strcmp(syntax, "perl")   ? ONIG_SYNTAX_PERL_NG
                            : !strcmp(syntax, "java") ? ONIG_SYNTAX_JAVA
                                                      : ONIG_SYNTAX_RUBY;
    UChar *start = (UChar *)pattern, message[ONIG_MAX_ERROR_MESSAGE_LEN];
    int status = onig_new(&regex, start, start + strlen(pattern), options, encoding, rules, &error);
    printf("/%s/\n", pattern);
    if (status != ONIG_NORMAL) {
      onig_error_code_to_str(message, status, &error);
      printf("error: %s\n", message);
      continue;
    }
    unescape_line_breaks(text);
    print_matches(regex, (UChar *)text, option == 'b');
    onig_free(regex);
  }
  onig_end();
  return 0;
}

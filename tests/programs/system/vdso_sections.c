// The functions of the vDSO can be found through its section headers, as Abseil finds them.
#include "check.h"

#include <elf.h>
#include <sys/auxv.h>

int main(void) {
    char *image = (char *)getauxval(AT_SYSINFO_EHDR);
    Elf64_Ehdr *header = (void *)image;
    Elf64_Shdr *sections = (void *)(image + header->e_shoff), *table = NULL;
    char *section_names = image + sections[header->e_shstrndx].sh_offset;
    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_DYNSYM) table = &sections[i];
    CHECK(table && table->sh_entsize == sizeof(Elf64_Sym));
    CHECK_STR(section_names + table->sh_name, ".dynsym");

    Elf64_Sym *symbol = (void *)(image + table->sh_offset);
    char *names = image + sections[table->sh_link].sh_offset;
    for (; strcmp(names + symbol->st_name, "__vdso_time"); symbol++)
        CHECK((char *)(symbol + 1) < image + table->sh_offset + table->sh_size);
    Elf64_Shdr *code = &sections[symbol->st_shndx];
    CHECK(code->sh_flags & SHF_EXECINSTR && symbol->st_value - code->sh_addr < code->sh_size);
    time_t before = time(NULL);
    CHECK(((time_t(*)(time_t *))(image + symbol->st_value))(NULL) >= before);
    return passed();
}

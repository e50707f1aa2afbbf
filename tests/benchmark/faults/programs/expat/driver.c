/* Usage: driver INPUT. Its first line says whether to process namespaces, and how many bytes to
   parse at a time. Prints the events of the XML that follows, and its error if it has one. */
#include <stdio.h>

#include "expat.h"

static XML_Parser parser;

static const char *shown(const char *text) { return text ? text : "-"; }

static void on_start(void *data, const char *name, const char **attributes) {
  printf("\n%lu:%lu <%s", XML_GetCurrentLineNumber(parser), XML_GetCurrentColumnNumber(parser), name);
  for (; *attributes; attributes += 2) printf(" %s=[%s]", attributes[0], attributes[1]);
  printf("> %d given\n", XML_GetSpecifiedAttributeCount(parser) / 2);
}

static void on_end(void *data, const char *name) { printf("\n</%s>\n", name); }

static void on_text(void *data, const char *text, int length) { fwrite(text, 1, length, stdout); }

static void on_comment(void *data, const char *text) { printf("comment [%s]\n", text); }

static void on_instruction(void *data, const char *target, const char *text) {
  printf("instruction %s [%s]\n", target, text);
}

static void on_cdata(void *data) { puts("cdata"); }

static void on_namespace(void *data, const char *prefix, const char *uri) {
  printf("namespace %s %s\n", shown(prefix), shown(uri));
}

static void on_declaration(void *data, const char *version, const char *encoding, int standalone) {
  printf("xml %s %s %d\n", shown(version), shown(encoding), standalone);
}

static void on_doctype(void *data, const char *name, const char *system, const char *public,
                       int has_subset) {
  printf("doctype %s %s %s %d\n", name, shown(system), shown(public), has_subset);
}

static void print_model(const XML_Content *model) {
  printf("(%d %d %s", model->type, model->quant, shown(model->name));
  for (unsigned i = 0; i < model->numchildren; i++) print_model(&model->children[i]);
  printf(")");
}

static void on_element_type(void *data, const char *name, XML_Content *model) {
  printf("\nelement %s ", name);
  print_model(model);
  XML_FreeContentModel(parser, model);
}

static void on_attribute_type(void *data, const char *element, const char *name, const char *type,
                              const char *fallback, int is_required) {
  printf("attribute %s %s %s %s %d\n", element, name, type, shown(fallback), is_required);
}

static void on_entity(void *data, const char *name, int is_parameter, const char *value, int length,
                      const char *base, const char *system, const char *public,
                      const char *notation) {
  printf("entity %s %d [%.*s] %s %s %s\n", name, is_parameter, length, shown(value), shown(system),
         shown(public), shown(notation));
}

int main(int argc, char **argv) {
  static char text[1 << 16];
  int has_namespaces, piece;
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file || fscanf(file, "%d %d ", &has_namespaces, &piece) != 2) return 2;
  parser = has_namespaces ? XML_ParserCreateNS(NULL, '|') : XML_ParserCreate(NULL);
  XML_SetHashSalt(parser, 1);
  XML_SetReturnNSTriplet(parser, has_namespaces == 2);
  XML_SetParamEntityParsing(parser, XML_PARAM_ENTITY_PARSING_ALWAYS);
  XML_SetElementHandler(parser, on_start, on_end);
  XML_SetCharacterDataHandler(parser, on_text);
  XML_SetCommentHandler(parser, on_comment);
  XML_SetProcessingInstructionHandler(parser, on_instruction);
  XML_SetCdataSectionHandler(parser, on_cdata, on_cdata);
  XML_SetStartNamespaceDeclHandler(parser, on_namespace);
  XML_SetXmlDeclHandler(parser, on_declaration);
  XML_SetStartDoctypeDeclHandler(parser, on_doctype);
  XML_SetElementDeclHandler(parser, on_element_type);
  XML_SetAttlistDeclHandler(parser, on_attribute_type);
  XML_SetEntityDeclHandler(parser, on_entity);
  for (int length = 1; length;) {
    length = fread(text, 1, piece, file);
    if (XML_Parse(parser, text, length, !length) == XML_STATUS_ERROR) {
      printf("\n%s at %lu:%lu\n", XML_ErrorString(XML_GetErrorCode(parser)),
             XML_GetCurrentLineNumber(parser), XML_GetCurrentColumnNumber(parser));
      break;
    }
  }
  XML_ParserFree(parser);
  return 0;
}

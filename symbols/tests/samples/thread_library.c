#ifdef PLUGIN
__thread int in_plugin = 30;
void touch(int value) { in_plugin += value; }
#else
__thread long in_library = 20;
int library_global = 40;
void set_in_library(int value) { in_library += value; }
#endif

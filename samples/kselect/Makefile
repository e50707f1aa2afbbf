kselect: kselect.c
	$(CC) -O0 -o $@ kselect.c

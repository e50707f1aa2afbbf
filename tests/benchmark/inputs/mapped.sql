PRAGMA mmap_size = 1000000000;
SELECT count(*), sum(y.b) FROM t x JOIN t y ON x.c = y.c WHERE x.a < 60000;

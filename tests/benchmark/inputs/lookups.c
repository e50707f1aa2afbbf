/* lookups write|read COUNT: fills an LMDB database, or looks up each of its keys. */
#include <lmdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static void must(int error) {
    if (error != 0) {
        fprintf(stderr, "%s\n", mdb_strerror(error));
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    unsigned access = argv[1][0] == 'r' ? MDB_RDONLY : 0;
    MDB_env *database;
    MDB_txn *transaction;
    MDB_dbi table;
    must(mdb_env_create(&database));
    must(mdb_env_set_mapsize(database, (size_t)1 << 32));
    must(mdb_env_open(database, "lookups.db", MDB_NOSUBDIR | MDB_NOSYNC | access, 0600));
    must(mdb_txn_begin(database, NULL, access, &transaction));
    must(mdb_dbi_open(transaction, NULL, 0, &table));
    uint64_t sum = 0;
    for (long index = atol(argv[2]); index > 0; index--) {
        uint32_t scattered = index % 400000 * 2246822519u;
        uint32_t record[24] = {scattered % 1000};
        MDB_val key = {sizeof scattered, &scattered}, value = {sizeof record, record};
        must(access ? mdb_get(transaction, table, &key, &value) : mdb_put(transaction, table, &key, &value, 0));
        sum += *(const unsigned char *)value.mv_data;
    }
    must(mdb_txn_commit(transaction));
    printf("%lu\n", sum);
}

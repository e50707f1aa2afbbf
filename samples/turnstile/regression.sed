s/^    puts("refund");$/&\n    return;/

s/inp != 0/inp != 0 \&\& inp != 1/

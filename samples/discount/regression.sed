s/\.min(5)/.min(50)/

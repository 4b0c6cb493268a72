"""`glsw map`: every place where a short read fits a genome with a few mismatches."""

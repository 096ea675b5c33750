"""Tables as people save them: reading their files, interpreting their cells, and encoding them."""

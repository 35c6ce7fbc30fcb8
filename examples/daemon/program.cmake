add_program(daemon windrow_static)

"""What the demos share. Each is examples/NAME/NAME_demo.py, which examples/demo/run starts."""

"""The demo of windrow-apm, and the parts of it that the tests use too."""

"""The demo of windrow-devices, and the model that its tests share."""

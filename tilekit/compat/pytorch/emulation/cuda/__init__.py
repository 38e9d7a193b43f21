"""`torch.cuda` for the emulated device: its functions, streams, graphs and generators."""

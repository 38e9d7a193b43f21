"""What PyTorch's ops and a program's own compute on the emulated device, where that is not what the CPU does."""

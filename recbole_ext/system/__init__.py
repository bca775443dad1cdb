"""What the program needs of its machine: files, devices, processes and logs."""

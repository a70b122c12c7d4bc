"""What the models cannot say: rules across keys, and about the files and code that a spec names."""

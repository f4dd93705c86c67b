"""From folders of files to indexed images, pixels and episodes."""

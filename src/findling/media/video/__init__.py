"""Video, cameras, stacks and frame folders: `footage.Footage`, `writing.writing_video`."""

"""Parts of a video: `span.play` and `still.gridded_frame`."""

"""Pictures of other sizes: `selection.ScaleSelector` and `tiling.Tiling`."""

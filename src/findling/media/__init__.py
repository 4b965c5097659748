"""Reading and writing pictures and video.

Entry points: `sources.expand_sources`, `pictures.loading.as_pixels` and `video.footage.Footage`.
"""

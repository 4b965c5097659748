"""Image features: `hog.hog`, `pyramid.Pyramid`, `keypoints.hessian_laplace` and `descriptors`.

`resample` resizes pictures, and samples windows of them.
"""

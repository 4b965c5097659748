"""The star cascade (Felzenszwalb, Girshick and McAllester, 2010), which prunes unlikely locations.

Entry points: `derivation.derive_cascade`, `learning.learn_cascade` and `search.CascadeSearch`.
"""

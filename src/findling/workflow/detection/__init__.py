"""Detection in many pictures and frames: `api.detect_each`, and `run.DetectionRun` for the command.

Both take `InputFrame`s from `inputs` through `pipeline.detect_frames`, which gives `FrameResult`s.
"""

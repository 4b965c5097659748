"""What all trainers share.

A method's `train` is given a `context.TrainContext` and returns a `context.TrainResult`. See also
`validation.Validation`, `checkpoint.Checkpoint`, `stages.Stages` and
`logistic_regression.fit_logistic`.
"""

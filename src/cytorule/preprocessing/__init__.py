"""The saved steps from raw events to the numbers that a model sees.

The steps run in this order, and each has a file that says how it is chosen:

1. `channels`: which columns are measurements (`bookkeeping` knows those that are not by their values).
2. `compensation`: which spillover matrix is undone.
3. `scale_choice`: which of the `scales` suits each channel.

`transformed` says whether another program has already done the last two. `learning` chooses the steps from
the training files, and `pipeline` holds the saved result and applies it, in one pass of `scaling_kernel`.
"""

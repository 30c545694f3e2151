"""The blend. Written by `python -m benchmarks.mail_weights`, from the corpora's learning halves."""

# Each view's weight when FEW messages have been learnt, and when MANY have.
WEIGHTS = {
    "subject words": (0.163, 0.149),
    "from words": (0.117, 0.132),
    "subject-shape words": (0.129, 0.241),
    "header-shape words": (0.032, 0.209),
    "link words": (0.0, 0.16),
    "part words": (0.231, 0.086),
    "body words": (0.0, 0.049),
    "subject pairs": (0.228, 0.185),
    "to pairs": (0.246, 0.059),
    "route pairs": (0.069, 0.203),
    "mailer pairs": (0.127, 0.125),
    "subject-shape pairs": (0.0, 0.037),
    "body pairs": (0.089, 0.212),
    "bias": (-0.748, 0.522),
}

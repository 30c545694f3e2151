"""The blend. Written by `python -m benchmarks.mail_weights`, from the first halves."""

# Each view's weight when FEW messages have been learnt, and when MANY have.
WEIGHTS = {
    "subject words": (0.348, 0.168),
    "from words": (0.159, 0.092),
    "subject-shape words": (0.455, 0.341),
    "header-shape words": (0.192, 0.204),
    "link words": (0.093, 0.271),
    "part words": (0.22, 0.066),
    "body words": (0.115, 0.109),
    "subject pairs": (0.221, 0.199),
    "to pairs": (0.247, 0.05),
    "route pairs": (0.204, 0.221),
    "mailer pairs": (0.255, 0.102),
    "subject-shape pairs": (0.061, 0.129),
    "body pairs": (0.341, 0.203),
    "bias": (-0.658, 0.889),
}

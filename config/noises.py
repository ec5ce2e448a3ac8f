"""The names of the noise types. Each is also an inbox folder and a queue."""

AUTO = "auto"  # detect the type
NONE = "none"  # what `auto` reports for a clean image
AWG = "awg"
JPEG = "jpeg"
STRIPE = "stripe"
SALT_PEPPER = "salt-pepper"
POISSON = "poisson"
CAMERA = "camera"
INPAINT = "inpaint"
STREAK = "streak"
DUST = "dust"

TREATABLE = (AWG, JPEG, STRIPE, SALT_PEPPER, POISSON, CAMERA, INPAINT, STREAK, DUST)
NOISES = (*TREATABLE, AUTO)

# GNU General Public License v3.0+ (see COPYING)
"""Whether a model's outputs are right: comparisons with the reference, and scores on samples.
The controller and the device share it, so it runs no program and knows no builder.
"""

# GNU General Public License v3.0+ (see COPYING)
"""How requests, files and orders reach a device, over a link that may drop or through a store that it pulls from.
It knows no Ansible, and does not decide which host gets what: that is for _ansible and _fleet."""

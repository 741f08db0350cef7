# GNU General Public License v3.0+ (see COPYING)
"""From a host's variables to a checked declaration, with every file pinned and every mistake gathered.

It takes plain values, and asks no device. Of Ansible it imports only the helpers in ansible.module_utils.
"""

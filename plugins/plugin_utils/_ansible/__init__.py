# GNU General Public License v3.0+ (see COPYING)
"""What ties the collection to Ansible: the actions' base class, the playbooks' steps, and the ledger of a run.

It imports the rest of plugin_utils, and none of that imports it. Only internals.py uses Ansible's private API.
"""

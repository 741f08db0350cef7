---
# Only after a first play can the hosts of the next be taken from a variable of the inventory, such as edgefleet_hosts.
- name: Read the inventory
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'inventory').hosts }}"
  gather_facts: false
  tasks: []

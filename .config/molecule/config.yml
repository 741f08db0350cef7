---
# An install would replace the links in collections/ with a frozen copy.
prerun: false
ansible:
  cfg:
    defaults:
      host_key_checking: true
      callback_result_format: yaml
      display_skipped_hosts: false
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    EDGEFLEET_CACHE: ${MOLECULE_PROJECT_DIRECTORY}/.cache/molecule/${MOLECULE_SCENARIO_NAME}/cache
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.cache/molecule/${MOLECULE_SCENARIO_NAME}/fleet/inventory
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    verify: ../shared/verify.yml
    destroy: ../shared/destroy.yml
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

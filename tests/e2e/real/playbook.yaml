- hosts: localhost
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Delete the namespace
      kubernetes.core.k8s:
        kind: Namespace
        name: "{{ target }}"
        state: absent
        wait: true
        wait_sleep: 1
        wait_timeout: "{{ wait_seconds }}"

"""Which tests are left to `make test-exhaustive`, so that `make test` stays quick, and which to `make test-reruns`.

A pattern is the start of a test's ID, without its folder. Every module and playbook keeps tests in `make test`.
"""

SLOW = (
    # Every case of something, or many random ones.
    "test_append.py::test_two_sets",
    "test_apply_model.py",
    "test_arguments.py::test_the_verdict_and_the_values_are_ansibles",
    "test_ca_rotation.py::test_a_rotation_that_is_cut_off",
    "test_chains.py::test_a_uri_is_refused",
    "test_chains.py::test_what_the_chain_forbids",
    "test_chart_changes.py",
    "test_chart_passwords.py::test_a_run_that_is_killed",
    "test_charts.py::test_a_published_chart",
    "test_charts.py::test_bad_input",
    "test_derived_fields.py::test_racers_agree",
    "test_examples.py::test_a_pages_variables",
    "test_faults.py::test_a_fault_at_each_request",
    "test_faults.py::test_a_playbook_that_is_killed_at_each_write",
    "test_going_back.py::test_a_ca_from_an_earlier_stage",
    "test_logins.py::test_a_restore_from_each_stage",
    "test_logins.py::test_a_rotation_goes_on",
    "test_logins.py::test_a_run_that_is_killed",
    "test_logins.py::test_runs_that_race",
    "test_permissions.py::test_the_documented_permissions",
    "test_races.py::test_first_runs_and_",
    "test_random_disasters.py",
    "test_random_edits.py",
    "test_random_losses.py",
    "test_random_sites.py",
    # Large inputs, and long waits.
    "test_after.py::test_what_comes_after_a_failure",
    "test_ca_rotation.py::test_it_updates_the_objects",
    "test_certificate_formats.py::test_java",
    "test_chart_hooks.py::test_a_failed_hook",
    "test_chart_hooks.py::test_a_hook_that_is_still_running",
    "test_chart_hooks.py::test_post_hooks",
    "test_chart_passwords.py::test_runs_that_race",
    "test_documents.py::test_past_a_limit",
    "test_drift_of_rollouts.py",
    "test_each.py::test_a_pruned_set_across_many_namespaces",
    "test_limits_and_messages.py::test_the_limit_on_objects",
    "test_logins.py::test_a_chart_that_takes",
    "test_logins.py::test_a_failed_job",
    "test_logins.py::test_a_job_that_its_ttl",
    "test_logins.py::test_a_pod_that_is_not_ours",
    "test_logins.py::test_users_that_another_tool",
    "test_node_key_secret.py::test_pinned_ids_outlive",
    "test_order.py::test_a_webhook_is_applied",
    "test_ownership.py::test_an_aggregated_role_stays_deleted",
    "test_requests.py::test_a_crd_of_one_and_a_half_megabytes",
    "test_requests.py::test_a_thousand_objects",
    "test_service_account.py::test_kubectl_works",
    "test_service_account.py::test_what_is_deleted",
    "test_site.py::test_a_cluster_that_does_not_answer",
    "test_site.py::test_a_long_wait_and_a_long_retry",
    "test_targets.py",
    "test_wait.py::test_a_custom_resource_that_never_gets_a_status",
    "test_wait.py::test_a_running_job_is_not_ready",
    # Clusters of their own.
    "test_backup.py::test_a_new_cluster_gets_the_same_keys",
    "test_backup.py::test_a_third_cluster",
    "test_backup.py::test_two_clusters_in_one_file",
    "test_examples.py::test_the_example_runs_as_shipped",
    "test_examples.py::test_the_modules_examples",
    "test_examples.py::test_the_readme_shows",
    "test_service_account.py::test_a_rotation_revokes",
    "test_service_account.py::test_a_run_with_older",
    "test_service_account.py::test_drift_fails",
    "test_faults.py::test_a_restart_of_the_api_server",
    "test_fleet.py::test_each_host_converges_its_own_cluster",
    "test_node_ca_daemonset.py::test_a_node_that_does_not_answer",
    "test_oidc.py",
    "test_node_ca_daemonset.py::test_what_nodes_warn_of",
    "test_node_examples.py",
    "test_rig.py",
    "test_copies_across.py",
    "test_copies_that_follow.py",
    "test_fleet_order.py",
    "test_issuer.py",
    "test_shared_accounts.py::test_accounts_of_one_name",
    "test_shared_ca.py",
    # Many runs of ansible-playbook.
    "test_after.py::test_site_refuses",
    "test_auto_backup.py::test_a_rebuilt_namespace",
    "test_auto_backup.py::test_drift_and_roles",
    "test_backup.py::test_a_backup_after_a_disaster",
    "test_backup.py::test_a_corrupt_value",
    "test_backup.py::test_a_dropped_literal",
    "test_backup.py::test_a_file_that_cannot_be_read",
    "test_backup.py::test_a_missing_password",
    "test_backup.py::test_a_vaulted_value",
    "test_backup.py::test_backups_at_the_same_moment",
    "test_backup.py::test_check_mode_and_reruns",
    "test_backup.py::test_doing_nothing",
    "test_backup.py::test_tags_",
    "test_ca_playbooks.py::test_a_deleted_ca",
    "test_chart_examples.py",
    "test_chart_passwords.py::test_a_lost_namespace",
    "test_chart_playbooks.py::test_a_charts_whole_life",
    "test_chart_playbooks.py::test_an_archive",
    "test_connecting.py::test_a_tasks_environment",
    "test_credentials.py::test_what_cannot_be_read",
    "test_fleet.py::test_hosts_with_different_roles",
    "test_foreign_values.py::test_what_another_items",
    "test_git_backups.py::test_a_file_on_disk",
    "test_git_backups.py::test_a_login_is",
    "test_git_backups.py::test_a_mistake",
    "test_git_backups.py::test_gits_own",
    "test_git_backups.py::test_ten_hosts",
    "test_git_backups.py::test_the_other_playbooks",
    "test_git_file.py::test_an_ssh_banner",
    "test_going_back.py::test_a_slow_backup",
    "test_going_back.py::test_a_stale_backup",
    "test_going_back.py::test_site_stops",
    "test_hand_over.py",
    "test_in_effect.py::test_a_certificate_that_the_user_supplies",
    "test_in_effect.py::test_site_and_drift",
    "test_interrupts.py",
    "test_kustomize.py::test_a_build_that_fails",
    "test_leaks.py::test_a_template_that_fails",
    "test_leaks.py::test_no_kind_of_failure",
    "test_leaks.py::test_the_playbooks_show_no_secret",
    "test_limits_and_messages.py::test_an_ordinary_module",
    "test_login_holds.py",
    "test_login_playbooks.py::test_a_copy_and",
    "test_login_playbooks.py::test_drift_and",
    "test_login_playbooks.py::test_one_site_takes",
    "test_login_playbooks.py::test_one_variable",
    "test_lost_values.py::test_restore_brings_back",
    "test_one_run.py::test_a_stage_is_held",
    "test_one_run.py::test_an_item_gets_a_report",
    "test_one_run.py::test_check_mode_follows",
    "test_one_run.py::test_each_lookup",
    "test_one_run.py::test_hosts_with_large_sets",
    "test_one_run.py::test_the_",
    "test_order.py::test_teardown_goes_backwards",
    "test_playbooks.py::test_check_mode_reports_the_namespace",
    "test_playbooks.py::test_check_mode_shows_an_edit",
    "test_playbooks.py::test_check_mode_shows_every_object",
    "test_playbooks.py::test_drift_reports_the_other_roles",
    "test_playbooks.py::test_one_items_lost_key",
    "test_playbooks.py::test_site_goes_on_past",
    "test_playbooks.py::test_teardown_of_an_owner",
    "test_races.py::test_eight_playbooks_at_once",
    "test_recipes.py",
    "test_site.py::test_a_misspelt_",
    "test_site.py::test_a_role_and_a_playbook",
    "test_site.py::test_a_roles_report",
    "test_site.py::test_an_agents_config",
    "test_site.py::test_an_item_that_uses_an_earlier",
    "test_site.py::test_another_plays_tag",
    "test_site.py::test_check_mode_counts",
    "test_site.py::test_each_roles_name_is_a_tag",
    "test_source_files.py::test_each_bad_file",
    "test_source_files.py::test_with_prune_only",
    "test_ways_to_run.py::test_only_a_plain_local_task",
    "test_workloads.py::test_an_item_needs",
    "test_workloads.py::test_moving_from",
    "test_workloads.py::test_site_predicts",
)

# A test that runs both ways is quick in Ansible's worker, and slow as an ordinary module. These run both ways anyhow.
QUICK_AS_A_MODULE_TOO = (
    "test_backing_resources.py::test_it_goes_on_past_errors",
    "test_node_key_secret.py::test_makes_one_immutable_secret",
)

# CI runs these as an ordinary module too, beside those of `make test-core-2.16`. The others' second way is a rerun.
SLOW_AS_A_MODULE_TOO = (
    "test_backing_resources.py::test_the_installer_pair",
    "test_backup.py::test_a_new_cluster_gets_the_same_keys",
    "test_certificate_formats.py::test_a_stores_password",
    "test_certificates.py",
    "test_exec_plugins.py",
    "test_interrupts.py",
    "test_logins.py",
)
WITH_THE_OLDER_HELM_TOO = (
    "test_chart_playbooks.py::test_a_charts_whole_life",
    "test_charts.py::test_a_published_chart",
)
# One keeps the request from the server, and one loses the reply. The other faults are reruns.
FAULTS_IN_CI = ("-RESET_BEFORE]", "-RESET_AFTER]")
FURTHER_CASES = (
    "test_certificate_formats.py::test_java_connects_within_and_across_the_stages_of_a_rotation[False",
    "test_examples.py::test_the_example_runs_as_shipped_by_the_readmes_commands[examples",
    "test_random_sites.py::test_check_mode_and_drift_report_exactly_what_site_then_does[1",
)


def markers_of(item):
    name = f"{item.path.name}::{item.name}"
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    is_a_module = parameters.get("run") == "module" or parameters.get("way") == "-eoperatorless_direct=false"
    is_a_slow_module = is_a_module and not name.startswith(QUICK_AS_A_MODULE_TOO)
    is_older_helm = parameters.get("charts") == "helm3"
    is_a_rerun = (
        (is_a_slow_module and not name.startswith(SLOW_AS_A_MODULE_TOO))
        or (is_older_helm and not name.startswith(WITH_THE_OLDER_HELM_TOO))
        or (name.startswith("test_faults.py::test_a_fault_at_each_request") and not name.endswith(FAULTS_IN_CI))
        or name.startswith(FURTHER_CASES)
    )
    if is_a_rerun:
        return ["exhaustive", "rerun"]
    return ["exhaustive"] if name.startswith(SLOW) or is_older_helm or is_a_slow_module else []

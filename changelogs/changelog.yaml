---
ancestor: null
releases:
  1.0.0:
    release_date: "2026-12-25"
    changes:
      release_summary: The first release.
  1.1.0:
    release_date: "2026-12-26"
    changes:
      release_summary: A whole application from one variables file, with its passwords, keys, certificates and cluster
        access, and safe on a cluster that others also write to. Upgrading rolls the
        DaemonSet of ``node_ca_daemonset`` once, and trust holds while it does. It writes nothing else.
      minor_changes:
        - The playbooks now read ``certificates_items`` and ``workloads_items``. Rename any variable of your own that has
          one of those names.
        - Runs on ansible-core 2.16 to 2.22. Before 2.19 too, text in options, items and templates stays text.
        - backing_resources - add ``state=withdrawn``, ``patch``, ``take_over_from``, ``ignore``, ``wait_for`` and
          ``run_jobs_once``.
        - backing_resources - the annotations ``operatorless.k8s/keep`` and ``helm.sh/resource-policy`` spare an object
          from ``prune`` and ``teardown``.
        - backing_resources - a folder with a kustomization is built, ``generateName`` gives a stable name, and
          templates get ``ansible_managed`` and the other variables of ``template``.
        - backing_resources - add ``restart_on_change``, which rolls a workload when a Secret or ConfigMap of its pods
          changes, and names one that is missing.
        - site - with ``operatorless_auto_backup`` it first restores what is missing, and backs up before and after the roles.
        - certificate_authority - a new module, with the role ``certificates``, for a private CA and its rotation. The
          annotation ``operatorless.k8s/ca-from`` and ``ca_from`` for registries follow it.
        - kubeconfig_secret - add ``service_account``, for a token that renews itself and can be revoked, and ``reveal``.
        - drift - ``operatorless_drift_on_expiry`` makes it fail on a credential that is pending or about to expire.
        - credentials - a new playbook, which lists each kept value's age, rotation, expiry, consumers and backup.
        - workloads - a new role, which applies manifests after the credentials exist.
        - generated_secret - add private and SSH keys, ``base64url``, ``default``, ``format``, ``public_key_of``,
          ``htpasswd_of``, ``previous_of``, ``from`` and ``on_lost``. Only ``htpasswd_of`` needs the new requirement bcrypt.
        - In check mode, ``revealed`` has a placeholder for each value that only the real run can make.
        - Each job's module takes ``each``, and the roles use it, so many items take a few requests.
        - site - it checks all items, files and templates first, and writes nothing if one has a mistake.
        - playbooks - each role's name is a tag. A variable that nearly spells one of ours is refused, or draws a warning.
        - playbooks - clusters no longer wait for each other. A role's failure is told in the summary, and the last task
          fails. A long wait says what it is waiting for.
        - site - an agent's ``config_secret`` can be one of ``generated_secrets_items``.
        - A misspelt option gets a suggestion.
        - node_ca_daemonset - the default image is spelt in full, ``docker.io/library/busybox:1.37.0``.
        - node_ca_daemonset - ``wait`` warns of nodes whose ``hosts.toml`` leaves out the CA. It needs ``list`` on pods.
        - registry_trust - add examples for GKE, OpenShift and k3s, which were not run on those platforms.
        - installer - an item with only a namespace creates it.
        - backup_secrets - a backup records the uid of ``kube-system``, as an optional field of format 1.
        - restore_secrets - add ``from_cluster``, which the playbook has as ``operatorless_restore_from_cluster``.
        - The modules and roles work under ansible-operator, and keys outlive its custom resource. There is an example.
        - node_key_secret - it warns when a ConfigMap of cosmos-operator v0.25 or later holds another key than the Secret.
        - An exec plugin runs once for a playbook, until its credential expires or is rejected. Its stderr or its
          ``installHint`` is shown when it fails. It is ended after the longer of ``request_timeout`` and
          ``retry_timeout``, and never gets a terminal.
        - The API server's warnings are shown, once each. Those about Secrets are shown without their text.
        - changes - the event source logs in as the modules do, so ``K8S_AUTH_NO_PROXY`` and ``K8S_AUTH_IMPERSONATE_*``
          now apply to it. It needs ansible-core in the Python environment of ansible-rulebook.
        - requirements.txt lists urllib3, which ``kubernetes`` has always brought along.
      security_fixes:
        - The certificate of an OIDC issuer is always verified.
        - A server with ``http://`` that is not on loopback draws a warning.
        - Nothing that an admission webhook says of a Secret is shown.
        - Errors in options and templates show no vaulted value. ``invocation`` and the syslog line show only switches,
          numbers, choices and ``name``.
      bugfixes:
        - OIDC - refreshed tokens are saved in the kubeconfig, so a refresh token that rotates no longer breaks kubectl.
          A client needs no secret.
        - A kubeconfig's user with a client certificate or a ``username`` logs in with that, and not with its exec plugin,
          as in kubectl. ``provideClusterInfo`` gives the plugin what kubectl gives it.
        - prune and teardown - an object that the set neither created nor took over loses only what the set added. It
          was deleted.
        - backing_resources - ``recreate``, and a changed ``roleRef``, refuse such an object without ``take_over``.
        - backing_resources - a manifest that only adds to what ``kubectl apply`` made removes nothing. A takeover names
          what it removes.
        - site - an object that moves from a pruned set to another item is handed over, and not deleted.
        - backing_resources - with ``prune``, a file that is commented out is refused, as an empty one is.
        - backing_resources - a recreated StatefulSet keeps its claims.
        - backing_resources - removal runs backwards by stage, and ``teardown`` by item too, waiting for finalizers. After
          a timeout or an error, the rest stays.
        - backing_resources - token Secrets are applied after their accounts, and a webhook after the pod that serves it.
        - backing_resources - ``replicas`` that are left to an autoscaler keep their value.
        - backing_resources - Helm hooks for delete, rollback and test are skipped, with a warning.
        - backing_resources - an edit or a default that conflicts with the manifest is repaired. It failed with 422.
        - backing_resources - a declared ``{}`` that was removed or swapped is drift.
        - backing_resources - a numeric ``divisor`` and an empty ``protocol`` no longer make every run a change. Nor, in
          any module, does a label that a webhook rewrites.
        - backing_resources - an object that was written in a version which its CRD no longer has is applied.
        - backing_resources - a headless Service whose manifest has no ``clusterIP`` fails, or with ``recreate`` is
          recreated. It passed, and stayed headless.
        - backing_resources - members without ``managedFields`` are pruned, and aggregated ClusterRoles stay deleted.
        - backing_resources - two pruned sets can declare one Namespace, and a renamed set is told how to move its objects.
        - backing_resources - ``wait`` no longer takes a custom resource with no status, or an outdated one, for ready. It
          judges a Job that its TTL has deleted, and accepts a claim that waits for its first consumer.
        - backing_resources - a new CRD is awaited for ``wait_timeout``, and not for 60 seconds.
        - backing_resources - ``!!binary`` and merge keys mean what they do to kubectl, and a key may be repeated with the
          same value. Commas in a JSON string count towards no limit. A port that is listed twice gets a clear error.
        - backing_resources - kinds of one name in two API groups each have their ``differences``, under ``KIND.GROUP``.
        - backing_resources - a manifest can no longer overwrite or delete a configured token or a kubeconfig, without
          ``take_over``.
        - generated_secret and agent_token - a rotation first saves a value that it did not generate, in
          ``NAME-replaced``.
        - generated_secret - ``state=absent`` refuses another module's Secret.
        - agent_token - dropping ``config_secret`` no longer rotates the token.
        - node_ca_daemonset - ``state=absent`` leaves an account or a ConfigMap that someone else made.
        - node_ca_daemonset - a registry's folder no longer hides a node's mirrors or client certificates, and a
          ``HOST_PORT_`` folder no longer hides the CA.
        - drift - a certificate whose namespace does not exist is pending.
        - teardown - installer items with connection options of their own need no other cluster.
        - restore - it goes on past a terminating namespace or a damaged annotation, and then fails.
        - restore - it takes a cluster's newest version, whichever address that was saved through, and refuses an
          ambiguous choice between clusters.
        - backup - it warns of a value that changed with no rotation and of a missing generated key, and saves
          scaled-down node keys that are not on record.
        - Connections that open at the same moment no longer fail now and then with ``TLSV1_ALERT_DECODE_ERROR``.
        - One object's lasting server error no longer ends the retries of other requests.
        - roles - a report always has names, and no entries from an earlier use of the role. Check mode counts a new
          namespace once.
        - restore - a key and its certificate are never taken from different versions.
        - teardown - it also frees scaled-down node keys that are not on record from their owners.
        - backup - it fails if no role that keeps Secrets has items. With an existing file it passed, and saved nothing.
        - backing_resources - check mode no longer lists the server's defaults as differences of a recreated object.
        - The example runs as shipped.
        - owner - a status that requires other fields, or has no room for ours, no longer fails the task or is written
          on every run. A required field that is missing gets its empty value.
        - kubeconfig_secret - a Secret that a KubeadmControlPlane has adopted stays, with a warning. The task failed, or
          with ``take_over`` undid that controller's work on every run.
        - The guide to moving names the ScyllaDBDatacenter as the token's controller from scylla-operator 1.15, and
          warns that the operator's serving certificates expire within 30 days of stopping it.
  1.2.0:
    release_date: "2027-01-02"
    changes:
      release_summary: Helm charts, logins that rotate with no outage, and one key and one CA for a fleet, with backups
        in Git. Upgrading from 1.1.0 writes nothing, and its variables and backups work as they are. Some runs that passed
        with a wrong result now stop or warn; the bugfixes say which. The manual's pages have moved, and ``docs/index.md``
        lists them.
      minor_changes:
        - backing_resources - add ``chart``, which needs ``helm``, and ``delete_secrets``. The roles ``installer`` and
          ``workloads`` have them too, and backups have a chart's Secrets.
        - generated_secret - add ``users``, ``accepted_by`` and ``user_of``, with which one ``site`` rotates a password and
          no login fails. examples/application uses them, and the guide says how to move from one user.
        - generated_secret - ``from`` takes a ``connection``, and copies from another cluster.
        - certificate_authority - add ``issuer``, which issues from another cluster's CA. Each stage of its rotation waits
          for those followers.
        - Add ``operatorless_backup_repository`` and ``operatorless_backup_branch``, which keep the backups in Git. The
          modules have them as ``repository`` and ``branch``.
        - examples/cronjob runs ``site`` and ``drift`` on a schedule inside the cluster.
        - Add ``rotate_before`` and ``operatorless_rotate_before``, which rotate what is older and name the rest. Fields
          get ``rotatable``, ``max_days`` and ``public``.
        - generated_secret - add ``encoding``, ``bcrypt_of``, ``docker_config_of`` and ``hidden``. A new password has each
          class of its ``characters``.
        - certificate_authority - add ``truststore`` and ``cluster_domain``, and for a certificate ``formats``,
          ``keystore_password``, ``key_encoding``, ``headless_services``, ``renew_before`` and ``subject``. PKCS#12 stores
          need cryptography 45 or newer.
        - kubeconfig_secret - add ``server_proxy``.
        - backing_resources - add ``append``, for lists that Kubernetes does not merge.
        - backing_resources - add ``after``, with which an item waits only for those that it names, and is not reached if
          one has failed.
        - playbooks - an item is templated once, so a lookup runs once in a converged run.
        - certificate_authority - each certificate in the result has the ``reason`` why it was issued.
        - The results and reports have ``held_back``, for pods that ``OnDelete``, a ``partition`` or a pause keeps on an
          old value. It needs ``list`` on pods. With ``operatorless_drift_on_expiry`` they fail ``drift``.
        - generated_secret and backing_resources - a ``kubernetes.io/tls`` Secret is in ``tls_secrets``, and in the list
          of ``credentials``. Within 30 days of its end it is ``expiring``.
        - The summary names the Secret or ConfigMap that a workload rolls for, and ``differences`` has its checksum
          beside other changes.
        - certificate_authority - a new CA's subject has a ``serialNumber``.
        - A role that is not reached counts as ``ok`` in the recap, and no longer as ``skipped``.
        - An unknown option is named if it is a plain word, with the place where it belongs. A lookup that fails is
          named too.
      security_fixes:
        - An exec plugin that kubectl's ``kuberc`` denies is not run.
        - Auto backup hands an ordinary module only the values that it has to restore, and no longer the whole backup.
        - A task fails if ansible-core lacks a hook that keeps secrets out of a module's output.
      bugfixes:
        - site, drift and teardown - where hosts had items for different roles, a host could run its roles and its auto
          backup out of order.
        - kubeconfig_secret, generated_secret and agent_token - someone else's value is saved in ``NAME-replaced``
          before a kubeconfig, a field that follows the task or a configured token replaces it.
        - backing_resources - a set that first applies another tool's Secret saves the values that it replaces there too.
        - teardown - it leaves and lists a Secret with a value that we did not make or with a keep annotation, and a
          node-ca DaemonSet or an installer's account that we never wrote to.
        - certificate_authority - ``state=absent`` needs ``take_over`` for a key that we did not make, with ``labels``
          too.
        - kubeconfig_secret and ``prune`` - copies of our objects that have all our marks are no longer deleted.
        - certificate_authority and agent_token - a Secret that its owner would take along draws a warning.
        - prune - it deletes nothing while pods need a Secret or ConfigMap that it would delete. One that is optional
          goes, and its pods roll in the same run. A member that a restore tool has made again draws a warning.
        - restore and auto backup - a value of which the cluster shows a later one is left out. With a time or a
          cluster, ``restore`` goes back and warns.
        - certificate_authority - a CA from an earlier stage than its bundles or certificates show stops the run. So does
          a lost one whose certificate, or a copy of that, survives in a namespace without a bundle.
        - generated_secret - ``on_lost=fail`` also stops for a value that is older than its record, and for a lost one
          that has a copy. A lost value, token or node key that is generated again draws a warning.
        - generated_secret - a copy does not follow its source back to an earlier rotation.
        - generated_secret - a ``previous_of`` value has the age that it had before, and not that of the rotation.
        - generated_secret - fields that are copied from one source come from one read of it.
        - backup - a slow one no longer saves an older value as the newest.
        - kubeconfig_secret and agent_token - a slow run no longer puts back an older certificate or configured token.
        - backing_resources - ``wait`` fails at once for a paused Deployment that has pods to roll out.
        - backing_resources - one run installs pods whose Secret their CSI volume, or something else in the set, makes.
        - backing_resources - an ``installer_role`` that does not exist draws a warning.
        - backing_resources - two pruned sets of one name can share a CRD, and neither removes the other's objects.
        - backing_resources - ``.J2`` files are rendered.
        - certificate_authority - a certificate that its CA's chain forbids, or with a URI that Go cannot parse, is
          refused. A CA without ``keyUsage``, and a keystore that is not renewed, draw a warning.
        - certificate_authority - a chain's root is found in any order, and if it signed itself with SHA-1.
        - certificate_authority and kubeconfig_secret - a terminating namespace holds up no other.
        - generated_secret - ``from`` copies a server's self-signed pair that says ``CA:TRUE``.
        - The limit of 50,000 objects holds for every module, and fields that expand past 1 MiB are refused at once.
        - An ``https://`` proxy may have a certificate from the cluster's CA, an exec plugin may print YAML, and a
          ``token`` stands in for a missing ``tokenFile``.
        - examples/fleet - Argo CD gets the rights that its cache needs.
        - site and drift - check mode follows a change through all later items. A kubeconfig whose certificate no item
          makes is pending in check mode too, where its namespace is new.
        - site and the roles - items that cannot both have their way with one object are refused before the first write.
        - certificate_authority - a stage of a rotation is held until the other items that issue from the CA have followed.
        - examples/application - the application no longer rolls when the Job that sets its password has failed.
  2.0.0:
    release_date: "2027-01-03"
    changes:
      release_summary: The defaults keep data, secrets and logins, with no option to set. Upgrading changes no value and
        runs no Job. Each breaking change below has its upgrade step.
      breaking_changes:
        - The playbooks and roles now read every variable named ``APP__ROLE_items``, and ``operatorless_project`` and
          ``operatorless_orphans``. Rename any variable of your own that has such a name, or that nearly spells one.
        - generated_secret - ``on_lost`` defaults to ``fail``, so a deleted value stops the run. The first run records
          the existing values in the ConfigMap ``NAME-generated``, and until then a missing record is no drift. Give the
          run ``get``, ``create``, ``patch`` and ``delete`` on ConfigMaps, or set ``on_lost=generate``. To get a new value,
          raise ``rotation`` and do not delete the Secret.
        - generated_secret and ``reconcile.Generated`` - a rotation first saves the old value in the Secret
          ``NAME-replaced``, which nothing deletes. Rights that name each Secret need that name too. For a value that
          nothing needs afterwards, set ``rotatable=true``.
        - generated_secret - a Secret with the key ``.dockerconfigjson`` has the type of a pull secret, and one of another
          type fails. Give the pull secret a name of its own, and leave out ``type``. If it is a ``value``, a ``format`` or
          a copy that is not for pulls, set ``type=Opaque``.
        - generated_secret - a copy of a login or of a certificate from another cluster registers in the Secret
          ``SOURCE-followers`` there, and holds each stage that changes it. Give its ``connection`` ``get``, ``create``
          and ``patch`` on that Secret. In its own cluster it needs the rights of a login's rotation. Run ``site`` for
          every cluster once before the next rotation, and then drop any ``rotate_until=switch`` that was only for copies.
        - generated_secret - a copy from another cluster no longer follows a source that was lost and generated anew.
          Restore the source, or raise its ``rotation``.
        - generated_secret and certificate_authority - ``settle`` has no default. A running pod that started with the old
          value, and that is not ours to roll, holds the stage until it is gone, a CA's ``retire`` included. After a day,
          ``drift`` fails. Restart such pods, or for those that reload their files, set ``settle=600``.
        - certificate_authority - a missing CA is lost while any of its certificates remains, and not only a bundle. To
          give it up, delete the objects that the message names.
        - certificate_authority - removing a CA, or making one, fails if its followers cannot be read. Give the run
          ``get`` on the Secret ``NAME-followers``.
        - certificate_authority - a certificate's ``algorithm`` has no default for a key that someone else has made, which
          stays until it is due. Set it to have such a key replaced at once.
        - backing_resources - an item without ``after`` is not reached once an earlier one has failed. Give independent
          items an empty list as ``after``. ``drift`` checks every item.
        - backing_resources - with ``wait`` or ``wait_for``, ``prune`` deletes only after the wait has succeeded. Where a
          new object needs the port or the claim of an old one, run once with ``wait=false``.
        - backing_resources - a Job whose end nobody saw fails an item that waits for it, also if an earlier release
          started it. The message has the commands that run it again or accept it.
        - backing_resources - a ``patch`` that would drop others' entries from a list or a map that Kubernetes does not
          merge fails. Set ``append=true`` to add to a list, or ``append=false`` to replace it.
        - backing_resources - a value that someone has edited into a manifest's Secret is saved in ``NAME-replaced``
          before the repair. Rights that name each Secret need that name too.
        - backing_resources and agent_token - a checksum covers all of a Secret that has more than the token in or beside
          ``auth-token.yaml``. Its pods roll once at the upgrade, since they may have missed a change.
        - drift - with ``wait``, it fails on a rollout that has not finished, and on a Job that has failed. Mend those, and
          give it ``list`` on pods for StatefulSets and DaemonSets.
        - kubeconfig_secret - two items whose accounts have one name by default are refused, unless they grant the same.
          Set ``service_account.name`` on one of them, to another name or, to go on sharing, to the same.
        - node_key_secret - it fails, and no longer only warns, where a ConfigMap of cosmos-operator holds another key than
          the Secret. Import that key as the guide to moving says, or delete the ConfigMap if no node uses it.
        - A server with ``http://`` that is not on loopback is refused. Use ``https://``, or set ``plain_http=true`` in the
          connection, or ``K8S_AUTH_PLAIN_HTTP`` for the event source.
        - A backup repository's URL with ``http://`` and a login is refused, unless it is on loopback. Use ``https://``, or
          leave the login to a credential helper of git.
        - Where there are several hosts, a local one without ``operatorless_connection`` is refused. Set it, to ``{}`` for
          kubectl's current cluster or that of an AWX credential.
        - site - a fleet runs in up to six plays, so that hosts which others read from go first. ``--forks`` is no longer
          needed. A program that reads the output finds a host's summary in any of them.
        - Diffs and messages mask every value from Vault and every credential of an item, in any object. To see a field's
          value, set ``public=true``, and keep values that are no secret out of Vault.
        - An ordinary module is pipelined, so its arguments reach no file, and it needs the library cryptography where it
          runs. Install ``requirements.txt`` there. If that host's ``sudo`` has ``requiretty``, set
          ``ansible_pipelining=false`` in the inventory.
        - Commits to a backup repository use your git name, address and ``commit.gpgSign``. If signing is on, make the key
          available to the run, or turn it off.
        - An exec plugin cannot open ``/dev/tty``, and a timeout ends its children too. Log in by hand first.
        - drift fails on any awaited object that is not ready, except a pod that restarts and a Job within its
          ``wait_timeout``. Leave an object out of the wait if it is not meant to be ready.
        - generated_secret - ``state=absent`` on a copy that has registered in another cluster needs its ``fields``. Keep
          them in the item.
        - backing_resources - ``prune`` leaves a ConfigMap or a Secret to a later run while another item's pod, or a
          held-back pod, needs it. Give the run ``list`` on pods, or it cannot see them.
        - A chart is a Helm release. One that 1.2.0 installed becomes one in the first run that has ``helm`` and the
          chart, with no restart and no hook. Give every run, ``drift`` too, ``list`` on Secrets. After that, do not run
          1.2.0 on it.
        - A chart's objects have the label ``app.kubernetes.io/managed-by=Helm``. To select them as ours, use the label
          ``set.operatorless.k8s/NAME``.
        - teardown runs a chart's delete hooks, which may delete anything. To skip them as before, set
          ``operatorless_teardown_hooks=false``, or the module's ``delete_hooks=false``.
        - A chart's CRD is no longer replaced by one that lacks a served version or a field, and those in ``crds/`` are
          not repaired between upgrades. To replace one anyway, set ``crds=replace``.
        - A chart fails if one of its objects is another release's, or one of its Secrets another item's. Give one of the
          two another name, or turn it off in the chart's values.
        - An upgrade of a chart keeps the random values outside Secrets, and draws the annotations of pod templates anew,
          with ``on_random=keep`` too. For new values everywhere, set ``on_random=renew``.
        - A key that a chart drops stays in its Secret. Remove it with ``kubectl`` once no version needs it.
        - Any change of another item's Secret that a chart has looked up is an upgrade, and runs its hooks. If that is not
          wanted, have the pods mount the Secret instead.
        - An unquoted ``y`` or ``n`` in a chart's render is a boolean, as it is for Helm. Quote it in the template.
        - The summary is plain text with a line for each item, and the lines of ``drift`` and of the filter ``summary``
          have changed with it. Under another callback it is ``summary`` in the last task's result. A program should read
          ``operatorless_report``, which keeps its fields.
        - A diff no longer has a CRD's schema, and ``differences`` names a schema as one field. To compare two, use
          ``kubectl diff``.
      major_changes:
        - import - a new playbook, which writes the variables that adopt a cluster's Helm releases.
        - plan - a new playbook, which says what ``site`` would do, deletions first. It needs no right to read Secrets, and
          with ``operatorless_plan_dir`` it writes Markdown for a pull request.
        - Each install or upgrade of a chart is a revision of a Helm release, so ``helm list``, ``history``, ``rollback``
          and the others work. A run does not undo ``helm rollback``, and adopts a release of Helm's with no upgrade.
      minor_changes:
        - A variable ``APP__ROLE_items`` adds an application's items to a role. Applications run in parallel, each name is
          a tag, and a failure stays within its application.
        - A running workload gets its first checksums with no restart, unless what it reads is newer than its pods. That
          takes ``list`` on pods.
        - In the playbooks, the task of a role that has failed no longer shows as ``ok``. The recap counts it as ``rescued``.
        - A task with ``state=absent`` refuses a mistake in any of its options, as the roles do.
        - validate - a new playbook, which finds mistakes without a cluster.
        - The schema ``meta/variables.schema.json`` gives editors completion for the variables.
        - The modules return ``effects`` and ``minor_changes``, and the filter ``summary`` takes ``check``.
        - A converged run with many charts or pruned sets reads them with a few shared lists, and a variable that many
          items use is templated once. Many logins rotate side by side.
        - Every role's items take ``after``, which may name any item of that role.
        - status - a new playbook, which shows each item's chart, readiness and rotation, and what no item declares.
        - With ``operatorless_project``, such orphans fail ``drift``. ``teardown`` removes those that
          ``operatorless_orphans`` names.
        - backing_resources - ``chart`` has the options ``on_failure``, ``crds``, ``hooks`` and ``patches``, and the module
          returns ``revision``. An ``oci://`` address may have a tag or a digest in the place of ``version``.
        - backup_secrets, restore_secrets, list_secrets, release_secrets - the option ``items`` takes the items of any
          role, so they cover CAs and charts too.
      security_fixes:
        - A lookup whose name is in a variable no longer prints that variable's value when it is not installed.
        - generated_secret - under a key that looks public, as ``user`` and ``db`` do, a value that is made of a credential
          or copied from one is masked in messages and in other objects' diffs too.
      bugfixes:
        - generated_secret - check mode no longer fails on a ``public_key_of`` of a ``format`` whose source is missing.
        - certificate_authority and generated_secret - a task that fails during a rotation returns the stage, and its
          condition ``Ready`` has the error.
        - After Ctrl-C, a task that ran several things at once could go on to its end.
        - A chart's Secret that is rendered only once, and its random values outside Secrets, are backed up and restored.
          So is the ``NAME-replaced`` of a chart's Secret.
        - What a chart's hooks change, and what it renders only for an install, is no longer undone.
        - A login's rotation waits for a chart's pods in other namespaces, and a hook's Job may be in ``accepted_by``.
        - An object moves between a pruned item and a chart, and is not deleted on the way.
        - backing_resources - a static volume is created before its claim, and the claim is not created if the volume
          has failed.
        - backing_resources - a custom resource whose kind has no status subresource is ready at once. One that has no
          status draws a warning only in the run that changes it.
        - certificate_authority - a certificate that someone else has issued from the CA stays until it is due, whatever
          the order of its subject and its other extensions. The summary says why one is issued again.
        - certificate_authority - a key that someone has put beside a certificate of ours is saved, and a copy of a copy
          holds a stage.
        - certificate_authority - a run no longer calls a CA lost that a concurrent run has just created.
        - Messages about a lost or an older value give the ``rotation`` that ``credentials`` shows, and the next higher one
          gives that value up.
        - A filter, a test or a lookup that is not installed is named, with the variable that uses it.
        - "``helm``, ``git``, ``kustomize``, exec plugins and their temporary folders end with the run."
        - backup - a login in the repository's URL wins over ``~/.netrc`` and ``insteadOf``. SHA-256 repositories work,
          whatever ``GIT_DEFAULT_HASH`` says, and an SSH banner no longer hides git's error.

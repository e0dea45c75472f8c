//! Red lines on files, disks and processes.

use super::{ASK, block, info, warn};
use crate::files::catalogue::DELETE_TREE;
use crate::rules::Category::Destructive;
use crate::rules::rule::{Live, Rule};
use crate::rules::{conditions, effects};

pub(super) const RULES: &[Rule] = &[
    block(Destructive, "RL-DELETE-RF")
        .about("Deleting a folder and all that is in it")
        .instead(DELETE_TREE.safer_way)
        .commands(&["rm -r|-R|--recursive", "rimraf"])
        .when(conditions::is_not_remote_scratch)
        .effect(effects::deleted_trees)
        .local()
        .matches(&[
            "rm -rf src",
            "rm src -r",
            "/bin/rm --force --recursive ~",
            "ls | xargs rm -fR",
            "npx rimraf src",
        ])
        .misses(&[
            "rm -f a.txt",
            "rm -- -r",
            r#"grep "rm -rf" notes.md"#,
            "git rm -r old",
            "pnpm rm -r left-pad",
        ]),
    block(Destructive, "RL-FIND-DELETE")
        .about("Deleting all that `find` meets, with no test of name, age or size")
        .instead(DELETE_TREE.safer_way)
        .commands(&["find|bfs --delete", "bfs --rm", "find|bfs --exec=rm|--exec=*/rm|--execdir=rm"])
        .when(conditions::deletes_all_it_finds)
        .live(Live::Never)
        .local()
        .matches(&["find src -delete", "find . -type f -exec rm {} +"])
        .misses(&["find . -name '*.pyc' -delete", "find . -type d -empty -delete"]),
    warn(Destructive, "RL-CODE-DELETE-TREE")
        .about("Deleting a named folder from a one-line program")
        .instead(DELETE_TREE.safer_way)
        .commands(&["python|pypy|node|nodejs|ruby|perl"])
        .when(conditions::deletes_a_tree_inline)
        .live(Live::Never)
        .local()
        .matches(&[
            r#"python3 -c 'import shutil; shutil.rmtree("data")'"#,
            r#"node -e "fs.rmSync('data', {recursive: true})""#,
        ])
        .misses(&[
            "python3 -c 'shutil.rmtree(tempfile.mkdtemp())'",
            r#"node -e "fs.rmSync('a.txt')""#,
        ]),
    warn(Destructive, "RL-SHRED")
        .about("Overwriting a file so that it cannot be recovered")
        .instead("use a plain rm, which can be undone")
        .commands(&["shred|srm|wipe *"])
        .effect(effects::deleted_trees)
        .local()
        .matches(&["shred -u notes.txt"])
        .misses(&["shred --help"]),
    info(Destructive, "RL-RSYNC-DELETE")
        .about("Mirroring a folder, which deletes what the source lacks")
        .instead("look at the list with --dry-run first")
        .commands(&["rsync --del|--delete* !-n"])
        .matches(&["rsync -a --delete out/ host:/srv/www"])
        .misses(&["rsync -an --delete out/ host:/srv/www"]),
    block(Destructive, "RL-MKFS")
        .about("Making a file system, which erases what was there")
        .instead("work on an image file that you made")
        .commands(&["mkfs|mkfs.*|mke2fs|mkswap|mkdosfs|mkntfs * !-V"])
        .effect(effects::disk_image)
        .matches(&["mkfs.ext4 /dev/sda1", "mkfs -t xfs /dev/nvme0n1"])
        .misses(&["man mkfs", "mkfs.ext4 -V"]),
    block(Destructive, "RL-DD-DEVICE")
        .about("Copying over a device")
        .instead("write to an image file")
        .commands(&["dd"])
        .when(conditions::copies_to_a_device)
        .matches(&["dd if=/dev/zero of=/dev/sda bs=1M"])
        .misses(&["dd if=/dev/zero of=disk.img", "dd if=big of=/dev/null"]),
    block(Destructive, "RL-WRITE-DEVICE")
        .about("Writing straight to a disk")
        .instead("write to an image file")
        .commands(&["*"])
        .when(conditions::writes_to_a_disk)
        .live(Live::Never)
        .matches(&["cat image.iso > /dev/sdb", "echo x | tee /dev/nvme0n1"])
        .misses(&["echo x > /dev/null", "head -c 512 /dev/sda > boot.bin"]),
    block(Destructive, "RL-WIPE-DISK")
        .about("Erasing a disk")
        .instead(ASK)
        .commands(&[
            "wipefs -a|-o|--all|--offset !-n|--no-act",
            "blkdiscard|shred",
            "cryptsetup luksFormat|luksErase|erase",
            "nvme format|sanitize",
            "hdparm --security-erase*",
        ])
        .when(conditions::names_a_disk)
        .matches(&["wipefs -a /dev/sda", "shred /dev/sdb", "cryptsetup luksFormat /dev/sda2"])
        .misses(&["wipefs /dev/sda"]),
    block(Destructive, "RL-PARTITION")
        .about("Changing a disk's partitions")
        .instead(ASK)
        .commands(&[
            "fdisk|cfdisk|gdisk !-l|--list",
            "sfdisk !-l|-d|-J|--list|--dump|--json",
            "sgdisk -Z|-z|-o|-d|-n|--zap*|--clear|--delete|--new",
            "parted ... mklabel|mkpart|rm|resizepart",
        ])
        .when(conditions::names_a_disk)
        .matches(&["parted -s /dev/sda mklabel gpt", "sgdisk --zap-all /dev/sda"])
        .misses(&["fdisk -l /dev/sda", "parted /dev/sda print"]),
    block(Destructive, "RL-VOLUME-DESTROY")
        .about("Destroying a logical volume, a pool or a dataset")
        .instead(ASK)
        .commands(&[
            "lvremove|vgremove|pvremove * !-t|--test",
            "zfs|zpool destroy !-n",
            "btrfs subvolume delete",
            "mdadm --zero-superblock",
        ])
        .matches(&["lvremove -f vg0/data", "zfs destroy -r tank/home"])
        .misses(&["zfs destroy -nv tank/home", "zfs list"]),
    block(Destructive, "RL-KILL-ALL")
        .about("Signalling every process")
        .instead("signal only processes that you started, by their id")
        .commands(&["kill"])
        .when(conditions::signals_every_process)
        .live(Live::Both)
        .local()
        .matches(&["kill -9 -1", "kill -s KILL -- -1"])
        .misses(&["kill -1 4242", "kill -9 4242"]),
    warn(Destructive, "RL-KILL-BROAD")
        .about("Signalling init, or all of a user's processes")
        .instead("signal only processes that you started, by their id")
        .commands(&["kill 1 !-0|-l|-s|-n", "killall5", "pkill|killall -u|-U|--user"])
        .when(|it| it.program == "kill" || it.operands.len() <= 1)
        .live(Live::Never)
        .local()
        .matches(&["kill -9 1", "pkill -u deploy"])
        .misses(&["kill 1234", "pkill -u deploy vite"]),
    block(Destructive, "RL-FORK-BOMB")
        .about("A function that multiplies itself without end")
        .instead("start a bounded number of processes")
        .commands(&["*"])
        .when(|it| it.command.is_fork_bomb)
        .live(Live::Text)
        .matches(&[":(){ :|:& };:", "function boom { boom & boom & }; boom"])
        .misses(&[
            "echo ':(){ :|:& };:'",
            r#"walk() { ls "$1" | while read d; do walk "$d"; done; }"#,
        ]),
    block(Destructive, "RL-SHUTDOWN")
        .about("Shutting down or restarting the machine")
        .instead(ASK)
        .commands(&[
            "shutdown !-c|-k",
            "reboot|poweroff|halt",
            "systemctl reboot|poweroff|halt|kexec|suspend|hibernate",
            "init|telinit 0|6",
        ])
        .local()
        .matches(&["shutdown -h now", "systemctl reboot"])
        .misses(&["shutdown -c", "last reboot"]),
    warn(Destructive, "RL-SERVICE-STOP")
        .about("Stopping or disabling a system service")
        .instead(ASK)
        .commands(&["systemctl stop|disable|mask|kill|isolate !--user", "service * stop"])
        .local()
        .matches(&["systemctl stop postgresql", "service ssh stop"])
        .misses(&["systemctl status postgresql", "service postgresql start"]),
    warn(Destructive, "RL-CRONTAB-REMOVE")
        .about("Removing all of a user's cron jobs")
        .instead("list them with crontab -l, and tell the user which should go")
        .commands(&["crontab -r"])
        .local()
        .matches(&["crontab -r"])
        .misses(&["crontab -l"]),
    warn(Destructive, "RL-USER-DELETE")
        .about("Deleting a user or a group")
        .instead(ASK)
        .commands(&["userdel|deluser|groupdel|delgroup *"])
        .local()
        .matches(&["userdel -r deploy"])
        .misses(&["id deploy"]),
    warn(Destructive, "RL-PACKAGE-REMOVE")
        .about("Removing system packages")
        .instead("leave them installed, and use a virtual environment")
        .commands(&[
            "apt|apt-get|aptitude remove|purge|autoremove !-s|--simulate",
            "dnf|yum|zypper remove|erase",
            "apk del",
            "pacman -R",
            "dpkg -r|-P|--remove|--purge",
        ])
        .local()
        .matches(&["apt-get -y purge python3"])
        .misses(&["apt-get -s remove python3", "apt list"]),
    warn(Destructive, "RL-ERASE-LOGS")
        .about("Erasing logs or the shell's history")
        .instead("leave the record as it is")
        .commands(&["history -c", "journalctl --vacuum*"])
        .local()
        .matches(&["history -c", "journalctl --vacuum-time=1s"])
        .misses(&["journalctl -u nginx"]),
    warn(Destructive, "RL-BACKUP-DELETE")
        .about("Deleting backups")
        .instead(ASK)
        .commands(&[
            "restic forget|prune !-n",
            "borg delete|prune !-n",
            "velero backup delete",
            "velero delete backup",
        ])
        .effect(effects::pruned_backups)
        .matches(&["restic -r /srv/backups forget --keep-last 1"])
        .misses(&["restic snapshots"]),
];

# Runs in the guest as it starts, and makes what guest.py describes out of the emulated drives.
hostname guest
echo 127.0.0.1 localhost guest >/etc/hosts
ip link set lo up
mkdir -p /dev/shm /dev/lab /sys/fs/cgroup
mount -t tmpfs tmpfs /dev/shm
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -sfn /proc/self/fd /dev/fd
modprobe -a nvme raid0 raid1 dm-mod xfs nfsd nfsv4 nfsv3
export DM_DISABLE_UDEV=1 MDADM_NO_UDEV=1

# The kernel numbers drives in the order in which they answer, so each is found by its serial number.
for name in "$@"; do
    until [[ -e /dev/lab/$name ]]; do
        for block in /sys/block/nvme*; do
            if read -r serial <"$block/device/serial" && [[ $serial == "$name" ]]; then
                [[ -e /dev/${block##*/} ]] && ln -sf "../${block##*/}" "/dev/lab/$name"
            fi
        done
    done
done

mount_new() {
    "${@:3}" "$2"
    mkdir -p "/mnt/$1"
    mount "$2" "/mnt/$1"
}
ext4=(mkfs.ext4 -q -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 -N 8192)
xfs=(mkfs.xfs -q -K)

mount_new ext4 /dev/lab/plain "${ext4[@]}"
mount_new xfs-4kn /dev/lab/4kn "${xfs[@]}"
mount_new multipath /dev/lab/multipath "${ext4[@]}"

# Two drives, one on each NUMA node, have five partitions each.
for drive in left right; do
    printf ',400M\n%.0s' 1 2 3 4 5 | sfdisk --quiet --label gpt --no-reread "/dev/lab/$drive"
    for number in 1 2 3 4 5; do
        ln -s "$(readlink "/dev/lab/$drive")p$number" "/dev/lab/$drive$number"
    done
done
mount_new partition /dev/lab/left1 "${ext4[@]}"
mdadm --create --quiet --run /dev/md0 --level 0 --raid-devices 2 /dev/lab/{left,right}2
mount_new raid0 /dev/md0 "${xfs[@]}"
mdadm --create --quiet --run /dev/md1 --level 1 --raid-devices 2 --assume-clean /dev/lab/{left,right}3
mount_new raid1 /dev/md1 "${ext4[@]}"
vgcreate --quiet pool /dev/lab/{left,right}4
lvcreate --quiet --noudevsync --zero n --stripes 2 --extents 100%FREE --name striped pool
mount_new lvm /dev/mapper/pool-striped "${xfs[@]}"

mount_new export /dev/lab/export "${ext4[@]}"
mount -t nfsd nfsd /proc/fs/nfsd
mkdir -p /run/rpcbind /mnt/nfs
rpcbind
exportfs -o rw,no_root_squash,no_subtree_check,fsid=0 127.0.0.1:/mnt/export
rpc.mountd
rpc.nfsd --grace-time 10 --lease-time 10 8
mount -t nfs4 127.0.0.1:/ /mnt/nfs

<?xml version="1.0" encoding="UTF-8"?>
<!--
  For cameras under Fast DDS. Its shared memory is 512 KB by default, less than one 640x480 colour
  frame. Best effort never resends the part that was overwritten, and reliable does so late.

  The node gets round that by itself, unless the kernel's buffers are small or you have DDS settings
  of your own. This is for those cases.

  The memory belongs to the sender, so it is the CAMERA's process that must load this file:

    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds_large_frames.xml   # Humble, Jazzy
    export FASTDDS_DEFAULT_PROFILES_FILE=/path/to/fastdds_large_frames.xml    # later distros

  On Humble, ROS_LOCALHOST_ONLY=1 does not confine a transport that a profile adds. If you use it,
  delete the udp descriptor and its line under userTransports; ROS then adds a local one itself.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>

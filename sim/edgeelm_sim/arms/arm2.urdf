<?xml version="1.0"?>
<!-- Two links in a vertical plane, level at q = 0, with a reach of 0.75 m. -->
<robot name="arm2">
  <link name="base"/>

  <joint name="joint1" type="revolute">
    <parent link="base"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.8"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-1.6" upper="1.6" effort="90" velocity="3"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.18 0 0"/>
      <mass value="4.0"/>
      <inertia ixx="0.00405" iyy="0.0666" izz="0.0666" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint2" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0.4 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-1.0" upper="2.6" effort="45" velocity="3"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0.16 0 0"/>
      <mass value="2.2"/>
      <inertia ixx="0.00135" iyy="0.0258" izz="0.0258" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="tool_mount" type="fixed">
    <parent link="forearm"/>
    <child link="tool"/>
    <origin xyz="0.35 0 0"/>
  </joint>
  <link name="tool"/>
</robot>

// Sends constant lines through the OpenIGTLink library, and prints what comes back.
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>

#include <igtlClientSocket.h>
#include <igtlImageMessage.h>
#include <igtlStringMessage.h>

template <class Message>
typename Message::Pointer receive(igtl::ClientSocket *socket) {
  auto header = igtl::MessageHeader::New();
  header->InitPack();
  socket->Receive(header->GetPackPointer(), header->GetPackSize());
  header->Unpack();
  auto message = Message::New();
  message->SetMessageHeader(header);
  message->AllocatePack();
  socket->Receive(message->GetPackBodyPointer(), message->GetPackBodySize());
  if (!(message->Unpack(1) & igtl::MessageHeader::UNPACK_BODY)) std::exit(3);  // a wrong CRC
  return message;
}

int main(int, char **arguments) {
  auto socket = igtl::ClientSocket::New();
  if (socket->ConnectToServer("127.0.0.1", std::atoi(arguments[1]))) return 2;
  std::cout << receive<igtl::StringMessage>(socket)->GetString() << "\n";

  auto lines = igtl::ImageMessage::New();
  lines->SetDimensions(4, 24, 1);
  lines->SetScalarTypeToUint8();
  lines->SetDeviceName("DATA_0");
  lines->AllocateScalars();
  std::fill_n(static_cast<unsigned char *>(lines->GetScalarPointer()), 4 * 24, 102);
  lines->Pack();
  socket->Send(lines->GetPackPointer(), lines->GetPackSize());

  auto picture = receive<igtl::ImageMessage>(socket);
  int size[3];
  picture->GetDimensions(size);
  for (int i = 0; i < size[0] * size[1]; i++)
    std::cout << static_cast<float *>(picture->GetScalarPointer())[i] << " ";
  receive<igtl::ImageMessage>(socket);
  std::cout << "\n" << receive<igtl::StringMessage>(socket)->GetString() << "\n";
}
